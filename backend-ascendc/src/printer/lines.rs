//! Indented C++ text that keeps within the line length.

use super::names::comment_text;

const WIDTH: usize = 120;
const INDENT: usize = 4;

/// A long statement may break after these, and prefers the earlier ones.
const JOINTS: [&str; 9] = [
    ", ", "; ", " || ", " && ", " : ", " + ", " - ", " * ", " / ",
];

#[derive(Debug, Default)]
pub(super) struct Lines {
    text: String,
    depth: usize,
}

impl Lines {
    pub(super) fn at_depth(depth: usize) -> Self {
        let text = String::new();
        Self { text, depth }
    }

    pub(super) fn line(&mut self, code: &str) {
        let (mut rest, mut margin) = (code, self.depth * INDENT);
        while let Some(end) = break_point(rest, WIDTH.saturating_sub(margin)) {
            self.put(margin, rest[..end].trim_end());
            (rest, margin) = (&rest[end..], (self.depth + 2) * INDENT);
        }
        self.put(margin, rest);
    }

    /// The comment follows the code if there is room, and otherwise stands above it.
    pub(super) fn commented(&mut self, code: &str, comment: &str) {
        let joined = format!("{code}  // {}", comment_text(comment));
        if comment.is_empty() {
            self.line(code);
        } else if self.depth * INDENT + joined.len() <= WIDTH {
            self.line(&joined);
        } else {
            self.comment(comment);
            self.line(code);
        }
    }

    pub(super) fn comment(&mut self, text: &str) {
        let (margin, mut line) = (self.depth * INDENT, "//".to_owned());
        for word in comment_text(text).split(' ') {
            if line.len() > 2 && margin + line.len() + 1 + word.len() > WIDTH {
                self.put(margin, &line);
                line.truncate(2);
            }
            line = line + " " + word;
        }
        self.put(margin, line.trim_end());
    }

    /// An empty line, unless one or an opening brace comes just before.
    pub(super) fn gap(&mut self) {
        let last = self.text.lines().next_back().unwrap_or_default();
        let code = last.split("  //").next().unwrap_or_default();
        if !(code.is_empty() || code.ends_with(['{', ':'])) {
            self.text.push('\n');
        }
    }

    /// Whole lines that are already laid out.
    pub(super) fn verbatim(&mut self, text: &str) {
        self.text.extend(text.lines().flat_map(|line| [line, "\n"]));
    }

    pub(super) fn indent(&mut self) {
        self.depth += 1;
    }

    pub(super) fn outdent(&mut self) {
        self.depth -= 1;
    }

    /// `opening`, then what `fill` writes one level deeper, then `closing`.
    pub(super) fn nest(&mut self, opening: &str, closing: &str, fill: impl FnOnce(&mut Self)) {
        self.line(opening);
        self.indent();
        fill(self);
        self.outdent();
        self.line(closing);
    }

    pub(super) fn function(&mut self, signature: &str, fill: impl FnOnce(&mut Self)) {
        self.line(signature);
        self.nest("{", "}", fill);
    }

    pub(super) fn finish(self) -> String {
        self.text
    }

    fn put(&mut self, margin: usize, text: &str) {
        self.text += &format!("{:margin$}{text}\n", "");
    }
}

/// Where to end the first line of `code`, if it is longer than `room`: at the outermost joint that
/// leaves that line reasonably full.
fn break_point(code: &str, room: usize) -> Option<usize> {
    if code.len() <= room {
        return None;
    }
    let (mut depth, mut is_quoted, mut is_escaped) = (0, false, false);
    let mut joints = Vec::new();
    for (start, character) in code.char_indices() {
        match character {
            '"' if !is_escaped => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth -= 1,
            '<' if code[start..].starts_with("<<<") => depth += 2,
            '>' if code[start..].starts_with(">>>") => depth -= 2,
            _ => {
                let rank = JOINTS
                    .iter()
                    .position(|&joint| code[start..].starts_with(joint));
                joints.extend(rank.map(|rank| (start + JOINTS[rank].len(), depth, rank)));
            }
        }
        is_escaped = character == '\\' && !is_escaped;
    }
    let fitting = joints.iter().filter(|(end, ..)| *end <= room + 1);
    let best =
        fitting.min_by_key(|&&(end, depth, rank)| (end < room / 3, depth, rank, usize::MAX - end));
    best.or(joints.first()).map(|&(end, ..)| end)
}
