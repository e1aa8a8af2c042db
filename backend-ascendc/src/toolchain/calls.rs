//! Finds the statements that call a source's own device functions.

use std::collections::HashSet;

use super::rewrite::enclosed;
use super::tokens::Token;

/// The offset of each statement that calls an `__aicore__` function of this source.
///
/// Only functions that return `void` count: a statement that starts with such a name is an
/// expression, so another may be put before it with a comma.
pub(super) fn device_calls(code: &[Token]) -> Vec<usize> {
    let functions: HashSet<&str> = code
        .split(|token| matches!(token.text, ";" | "{" | "}"))
        .filter_map(void_device_function)
        .collect();
    let is_call = |&index: &usize| {
        matches!(code[index - 1].text, ";" | "{" | "}" | "else" | "return")
            && functions.contains(code[index].text)
            && has_arguments(&code[index + 1..])
    };
    let calls = (1..code.len()).filter(is_call);
    calls.map(|index| code[index].start).collect()
}

/// The name that a declaration gives, if it is of such a function.
fn void_device_function<'a>(declaration: &[Token<'a>]) -> Option<&'a str> {
    let start = (declaration.windows(3))
        .position(|window| window[0].text == "void" && window[2].text == "(")?;
    let has = |word| declaration[..start].iter().any(|token| token.text == word);
    let name = declaration[start + 1];
    (name.is_word() && has("__aicore__") && !has("constexpr")).then_some(name.text)
}

/// Whether these tokens start with the arguments of a call, after any template arguments.
fn has_arguments(tokens: &[Token]) -> bool {
    let text = |index: usize| tokens.get(index).map(|token| token.text);
    match (text(0), text(1)) {
        (Some("<"), Some("<")) => false,
        (Some("<"), _) => text(enclosed(tokens, "<", ">").len() + 2) == Some("("),
        (first, _) => first == Some("("),
    }
}

#[cfg(test)]
mod tests {
    use super::device_calls;
    use crate::toolchain::tokens::tokenize;

    #[test]
    fn only_whole_statements_that_call_a_void_device_function_are_found() {
        let source = "
            template <int N = 1> __aicore__ inline void A(int x) { return A(1); }
            __aicore__ inline int B(); void C(); constexpr __aicore__ void D() {}
            __global__ __aicore__ void K() { A<2>(2); B(); C(); D(); op.A(0); if (x) {} else A(3); }
            void (*table[])(int) = {A<1>, A<2>};
            int main() { K<<<1, 0, s>>>(); }";
        let found = device_calls(&tokenize(source)).into_iter();
        let calls: Vec<_> = found
            .filter_map(|start| source[start..].split(';').next())
            .collect();
        assert_eq!(calls, ["A(1)", "A<2>(2)", "A(3)"]);
    }
}
