"""The fields of a code point's entry in the frozen Unicode tables."""

PAGE_BITS = 7
POINT_BITS = 21

# What a character is to the tokeniser. The later bytes of a SINGLE are marked SINGLE | 1.
SEPARATOR, WORD, SINGLE = 0, 1, 2

# Shifts. The low 32 bits hold the UTF-8 bytes of the normalised character, if it is another.
LENGTH = 32  # 3 bits: the number of those bytes, or 0
ROLE = 35  # 2 bits: of the normalised character
OWN_ROLE = 37  # 2 bits: of the character as it is
COMBINING_CLASS = 39  # 8 bits

IGNORED = 1 << 47
JOINS = 1 << 48  # may compose with, or be ordered before, what precedes it
EXPANDS = 1 << 49  # normalises to several characters
DECOMPOSES = 1 << 50
FOLDS = 1 << 51
COMPOSES = 1 << 52  # is the second of a pair that composes
