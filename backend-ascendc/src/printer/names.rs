//! Turning an author's text into C++ identifiers, strings and comments.

use tilepipe_tile::Site;

const LONGEST: usize = 40;

/// C++ keywords, the lower-case macros and built-ins of both compilers, and the printer's own words.
const RESERVED: &str = "alignas alignof and and_eq asm auto bitand bitor bool break case catch char \
    class compl concept const consteval constexpr constinit const_cast continue co_await co_return \
    co_yield decltype default delete do double dynamic_cast else enum explicit export extern false \
    float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr \
    operator or or_eq private protected public register reinterpret_cast requires restrict return \
    short signed sizeof static static_assert static_cast struct switch template this thread_local \
    throw true try typedef typeid typename typeof union unsigned using virtual void volatile while \
    xor xor_eq \
    ascendc_assert assert block_idx block_num errno half i386 linux math_errhandling printf stderr \
    stdin stdout unix \
    cube_cores host kernel pipe status stream tiling tiling_data workspace";

/// The identifiers in scope.
#[derive(Clone, Debug, Default)]
pub(super) struct Names(Vec<String>);

impl Names {
    /// An identifier that resembles `text` and is not in use.
    pub(super) fn claim(&mut self, text: &str) -> String {
        self.claim_any(&[text])
    }

    /// The first of `choices` that is free, or else the last with a number.
    pub(super) fn claim_any(&mut self, choices: &[impl AsRef<str>]) -> String {
        let words: Vec<_> = choices
            .iter()
            .map(|text| identifier(text.as_ref()))
            .collect();
        let stem = words.last().map_or("value", String::as_str);
        let joint = if stem.ends_with(|last: char| last.is_ascii_digit()) {
            "_"
        } else {
            ""
        };
        let numbered = (2..).map(|number| format!("{stem}{joint}{number}"));
        let mut candidates = words.iter().cloned().chain(numbered);
        let name = candidates.find(|name| !self.0.contains(name));
        let name = name.expect("the numbers never run out");
        self.0.push(name.clone());
        name
    }

    /// Keeps `name` from being claimed.
    pub(super) fn reserve(&mut self, name: &str) {
        self.0.push(name.into());
    }

    /// A mark for [`release`](Self::release).
    pub(super) fn mark(&self) -> usize {
        self.0.len()
    }

    /// Frees what was claimed since `mark`.
    pub(super) fn release(&mut self, mark: usize) {
        self.0.truncate(mark);
    }
}

/// The ASCII words of `text` in snake case. Lower case keeps it apart from the vendor's functions
/// and macros.
pub(super) fn snake_case(text: &str) -> String {
    let words = text.split(|character: char| !character.is_ascii_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let mut name = words.join("_").to_ascii_lowercase();
    name.truncate(LONGEST);
    let name = name.trim_end_matches('_');
    match name.chars().next() {
        None => "unnamed".into(),
        Some('0'..='9') => format!("n{name}"),
        Some(_) => name.into(),
    }
}

/// The start of the names that belong to a channel.
pub(super) fn channel_stem(name: &str) -> String {
    snake_case(name).trim_end_matches("_channel").into()
}

pub(super) fn camel_case(text: &str) -> String {
    let capitalised = |word: &str| word[..1].to_ascii_uppercase() + &word[1..];
    snake_case(text).split('_').map(capitalised).collect()
}

fn identifier(text: &str) -> String {
    let name = snake_case(text);
    let is_taken = name.ends_with("_t") || RESERVED.split(' ').any(|word| word == name);
    if is_taken { name + "_" } else { name }
}

/// A string literal of the same bytes as `text`.
pub(super) fn string_literal(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b'"' | b'\\' | b'?' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}

/// `text` for a `//` comment, which a line break would end and a final backslash would extend.
pub(super) fn comment_text(text: &str) -> String {
    let escape = |character: char| match character {
        '\\' => character.escape_unicode().to_string(),
        '"' | '\'' => character.into(),
        _ => character.escape_debug().to_string(),
    };
    text.chars().map(escape).collect()
}

/// A Rust line, without the part of its path that depends on where the crate was built.
pub(super) fn rust_line(site: Site) -> String {
    let parts: Vec<_> = site.file().split(['/', '\\']).collect();
    let source_folder = parts.iter().rposition(|&part| part == "src");
    let first = source_folder.map_or(parts.len() - 1, |position| position + 1);
    format!("{}:{}", parts[first..].join("/"), site.line())
}
