import pytest

from fuzzing import generate_mutations
from nask_core.errors import InputError
from parsers import PARSERS


@pytest.mark.filterwarnings('ignore:::PIL')
@pytest.mark.parametrize('name', PARSERS)
def test_parser_accepts_mutated_file_or_raises_single_line_error(name):
    parse, samples = PARSERS[name]
    for sample in samples:
        parse(sample)
        messages = []
        for content in generate_mutations(sample):
            try:
                parse(content)
            except InputError as error:
                messages.append(str(error.__cause__ if isinstance(error.__cause__, InputError) else error))
        assert messages
        assert not any('\n' in message for message in messages)
