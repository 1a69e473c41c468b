"""What a user enters in the table about each word, and how it follows that word through other edits."""
