//! Just enough of a C++ lexer to tell code from comments and literals.

/// A word, a number, a literal, or one punctuation character.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Token<'a> {
    pub text: &'a str,
    /// The byte offset in the source.
    pub start: usize,
    /// Whether it is part of a preprocessor line.
    pub in_directive: bool,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn is_word(&self) -> bool {
        self.text
            .starts_with(|first: char| is_word_character(first) && !first.is_ascii_digit())
    }
}

/// The tokens of a source, without white space and comments.
pub(crate) fn tokenize(source: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let (mut start, mut in_directive) = (0, false);
    while let Some(first) = source[start..].chars().next() {
        let rest = &source[start..];
        if let Some(length) = ignored_length(rest) {
            start += length;
            continue;
        }
        in_directive = first == '#' || (in_directive && first != '\n');
        let text = &rest[..token_length(rest, first)];
        if !first.is_whitespace() {
            tokens.push(Token {
                text,
                start,
                in_directive,
            });
        }
        start += text.len();
    }
    tokens
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The length of the comment or line continuation that the text starts with.
fn ignored_length(text: &str) -> Option<usize> {
    if text.starts_with("//") {
        Some(text.find('\n').unwrap_or(text.len()))
    } else if text.starts_with("/*") {
        Some(length_through(text, 2, "*/"))
    } else {
        ["\\\n", "\\\r\n"]
            .into_iter()
            .find(|ending| text.starts_with(ending))
            .map(str::len)
    }
}

fn token_length(text: &str, first: char) -> usize {
    if first == '"' || first == '\'' {
        return quoted_length(text, first);
    }
    if !is_word_character(first) {
        return first.len_utf8();
    }
    // A quote inside a number separates digits.
    let continues =
        |next: char| is_word_character(next) || (next == '\'' && first.is_ascii_digit());
    let length = text.find(|next| !continues(next)).unwrap_or(text.len());
    let is_raw_prefix = matches!(&text[..length], "R" | "LR" | "uR" | "UR" | "u8R");
    match text[length..]
        .strip_prefix('"')
        .and_then(|literal| literal.split_once('('))
    {
        Some((delimiter, _)) if is_raw_prefix => {
            length_through(text, length, &format!("){delimiter}\""))
        }
        _ => length,
    }
}

/// An unclosed literal ends with its line, as an apostrophe in an `#error` message does.
fn quoted_length(text: &str, quote: char) -> usize {
    let mut characters = text.char_indices().skip(1);
    while let Some((index, character)) = characters.next() {
        match character {
            '\\' => drop(characters.next()),
            '\n' => return index,
            _ if character == quote => return index + 1,
            _ => {}
        }
    }
    text.len()
}

fn length_through(text: &str, from: usize, ending: &str) -> usize {
    text[from..]
        .find(ending)
        .map_or(text.len(), |index| from + index + ending.len())
}
