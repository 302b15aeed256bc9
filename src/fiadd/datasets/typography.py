"""Case, punctuation and spacing, which leak the label where classes were cleaned differently."""

import regex

# An exported tokenizer embeds this pattern, so it must also be valid in Oniguruma.
WORD_PATTERN = regex.compile(
    r"[\p{L}\p{M}\p{N}]+(?:'[\p{L}\p{M}\p{N}]+)*"
    r"|\p{Regional_Indicator}{2}|\p{Emoji_Presentation}|\p{Extended_Pictographic}\ufe0f"
)


def remove_typography(text: str) -> str:
    """Return the lowercase words and emoji of `text`, separated by single spaces.

    Uniform spacing around punctuation would not suffice for Latent Hatred: which marks survived,
    such as a closing quotation mark, also identifies its differently cleaned rows. A text without
    words is returned unchanged.
    """
    return " ".join(WORD_PATTERN.findall(text.lower().replace("\u2019", "'"))) or text
