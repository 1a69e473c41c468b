# The sources of synthetic sound effects. docs/synth.md says what to put in the three directories.
sources = dict(
    data_root='data/coo',
    backgrounds=['data/backgrounds'],
    fonts=['data/fonts/lettering'],
    dialogue_fonts=['data/fonts/dialogue'],
)
