//! Turns the two parts of Ascend C that macros cannot express into plain C++.
//!
//! `name<<<blocks, bytes, stream>>>(arguments)` becomes a call of the model's `launch`, and each
//! `__global__` body first announces its kernel type. Calls of device functions are also marked, for
//! the model's reports. No line moves, so reports and diagnostics
//! point at the author's own lines.

use std::ops::Range;

use super::calls::device_calls;
use super::tokens::{Token, tokenize};

const TYPE_MACRO: &str = "KERNEL_TASK_TYPE_DEFAULT";

struct Edit {
    range: Range<usize>,
    text: String,
}

impl Edit {
    fn new(range: Range<usize>, text: impl Into<String>) -> Self {
        Self {
            range,
            text: text.into(),
        }
    }
}

/// The source as a host compiler takes it. What is malformed stays, for the compiler to report.
pub(super) fn rewrite(source: &str) -> String {
    let tokens = tokenize(source);
    let code: Vec<Token> = tokens
        .iter()
        .filter(|token| !token.in_directive)
        .copied()
        .collect();
    let launches = (0..tokens.len()).filter_map(|index| launch_edits(source, &tokens, index));
    let entries = (0..code.len()).filter_map(|index| entry_edit(&code, index));
    let calls = device_calls(&code)
        .into_iter()
        .map(|start| Edit::new(start..start, "::ascend_model::Calling(), "));
    let mut edits: Vec<Edit> = launches.flatten().chain(entries).chain(calls).collect();
    edits.sort_by_key(|edit| (edit.range.start, edit.range.end));

    let (mut rewritten, mut copied) = (String::new(), 0);
    for edit in edits {
        if let Some(kept) = source.get(copied..edit.range.start) {
            rewritten.extend([kept, &edit.text]);
            copied = edit.range.end;
        }
    }
    rewritten + &source[copied..]
}

/// The edits for a launch whose `<<<` starts at token `open`.
fn launch_edits(source: &str, tokens: &[Token], open: usize) -> Option<[Edit; 3]> {
    if !source[tokens[open].start..].starts_with("<<<") {
        return None;
    }
    let name = tokens[name_start(&tokens[..open])?].start;
    let close = open + launch_close(source, &tokens[open..])?;
    let (open, close) = (tokens[open].start, tokens[close].start);
    Some([
        Edit::new(
            name..name,
            "::ascend_model::launch([&](auto... launch_arguments) { ",
        ),
        Edit::new(open..open + 3, "(launch_arguments...); }, "),
        Edit::new(close..close + 3, ")"),
    ])
}

/// Where the possibly qualified, possibly templated name at the end of these tokens starts.
fn name_start(tokens: &[Token]) -> Option<usize> {
    let mut index = tokens.len().checked_sub(1)?;
    if tokens[index].text == ">" {
        index = template_start(tokens)?.checked_sub(1)?;
    }
    if !tokens[index].is_word()
        || matches!(tokens[index].text, "operator" | "return" | "else" | "do")
    {
        return None;
    }
    match &tokens[..index] {
        [scope @ .., first, second] if first.text == ":" && second.text == ":" => {
            Some(name_start(scope).unwrap_or(scope.len()))
        }
        _ => Some(index),
    }
}

/// The `<` that matches the last token.
fn template_start(tokens: &[Token]) -> Option<usize> {
    let (mut angles, mut parentheses) = (0, 0);
    tokens.iter().rposition(|token| {
        parentheses -= nesting(token, "(", ")");
        if parentheses == 0 {
            angles -= nesting(token, "<", ">");
        }
        angles == 0
    })
}

/// The `>>>` before the launch's arguments.
fn launch_close(source: &str, tokens: &[Token]) -> Option<usize> {
    let mut parentheses = 0;
    let mut statement = tokens.windows(4).take_while(|window| window[0].text != ";");
    statement.position(|window| {
        parentheses += nesting(&window[0], "(", ")");
        parentheses == 0 && source[window[0].start..].starts_with(">>>") && window[3].text == "("
    })
}

fn nesting(token: &Token, open: &str, close: &str) -> i32 {
    i32::from(token.text == open) - i32::from(token.text == close)
}

/// The announcement for the kernel whose `__global__` is token `index`.
fn entry_edit(tokens: &[Token], index: usize) -> Option<Edit> {
    if tokens[index].text != "__global__" {
        return None;
    }
    let ends_declaration = |token: &Token| matches!(token.text, ";" | "{" | "}");
    let first = tokens[..index]
        .iter()
        .rposition(ends_declaration)
        .map_or(0, |end| end + 1);
    let brace = index + tokens[index..].iter().position(ends_declaration)?;
    if tokens[brace].text != "{" {
        return None;
    }
    let mut types = stated_types(&tokens[first..brace]);
    if types.is_empty() {
        types = stated_types(enclosed(&tokens[brace..], "{", "}"));
    }
    types.dedup();
    // Several types mean conditional compilation, which only the compiler can resolve.
    let kernel_type = match types.as_slice() {
        [] => "KERNEL_TYPE_UNSTATED",
        [only] => only,
        _ => return None,
    };
    let after = tokens[brace].end();
    Some(Edit::new(
        after..after,
        format!(" {TYPE_MACRO}({kernel_type});"),
    ))
}

/// A C++ expression for each kernel type that these tokens state.
fn stated_types(tokens: &[Token]) -> Vec<String> {
    let arguments = |index: usize| -> String {
        enclosed(&tokens[index + 1..], "(", ")")
            .iter()
            .map(|token| token.text)
            .collect()
    };
    let stated = tokens
        .iter()
        .enumerate()
        .filter_map(|(index, token)| match token.text {
            "__vector__" => Some("KERNEL_TYPE_AIV_ONLY".to_owned()),
            "__cube__" => Some("KERNEL_TYPE_AIC_ONLY".to_owned()),
            "__mix__" => Some(format!(
                "::ascend_model::mixed_kernel({})",
                arguments(index)
            )),
            TYPE_MACRO => Some(arguments(index)),
            _ => None,
        });
    stated.collect()
}

/// What lies between the opening token that these start with and its partner.
pub(super) fn enclosed<'a, 'b>(
    tokens: &'a [Token<'b>],
    open: &str,
    close: &str,
) -> &'a [Token<'b>] {
    let mut depth = 0;
    let end = tokens.iter().position(|token| {
        depth += nesting(token, open, close);
        depth == 0
    });
    tokens
        .get(1..end.unwrap_or(tokens.len()))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::rewrite;

    fn launch(name: &str, shape: &str) -> String {
        format!(
            "::ascend_model::launch([&](auto... launch_arguments) {{ {name}(launch_arguments...); }}, {shape})"
        )
    }

    #[test]
    fn launches_keep_their_names_and_lines() {
        for (name, shape) in [
            ("add", "8, 0, stream"),
            ("::space::add", "count(a, b >> 1), nullptr, stream"),
            ("add<Pair<int, half>, (2 > 1)>\n  ", "1,\n 0, s"),
            ("Outer<int>::add<3>", "size<A<B>>"),
        ] {
            let expected = format!("if (go) {}(x, y);", launch(name, shape));
            assert_eq!(
                rewrite(&format!("if (go) {name}<<<{shape}>>>(x, y);")),
                expected
            );
        }
    }

    #[test]
    fn comments_literals_and_operators_stay() {
        for source in [
            "// k<<<1>>>(x)\n/* __global__ void k() { } */",
            "puts(\"\\\" k<<<1>>>(x)\"); auto s = R\"a(\" k<<<1>>>(x))a\";",
            "friend S operator<<<T>(S, V<V<V<T>>>(x));",
            "#define KERNEL \\\n __global__\nvoid f() {}",
            "__global__ __vector__ void declared(); k<<<1",
            "'é \"",
        ] {
            assert_eq!(rewrite(source), source);
        }
    }

    #[test]
    fn digit_separators_open_no_literal() {
        assert_eq!(
            rewrite("n = 1'000; k<<<n>>>();"),
            format!("n = 1'000; {}();", launch("k", "n"))
        );
    }

    #[test]
    fn kernels_announce_their_type() {
        for (head, body, kernel_type) in [
            ("__vector__ __global__", "", "KERNEL_TYPE_AIV_ONLY"),
            (
                "template <int N> __global__ __cube__",
                "",
                "KERNEL_TYPE_AIC_ONLY",
            ),
            (
                "__global__ __mix__(1, 2)",
                "",
                "::ascend_model::mixed_kernel(1,2)",
            ),
            (
                "__global__ __aicore__",
                "f(); KERNEL_TASK_TYPE_DEFAULT(T);",
                "T",
            ),
            ("__global__ __aicore__", "", "KERNEL_TYPE_UNSTATED"),
        ] {
            assert_eq!(
                rewrite(&format!("{head} void k(int x) {{{body}}}")),
                format!("{head} void k(int x) {{ KERNEL_TASK_TYPE_DEFAULT({kernel_type});{body}}}")
            );
        }
    }
}
