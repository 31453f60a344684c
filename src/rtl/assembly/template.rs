//! The escapes in the text of inline assembly.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fragment<'a> {
    Text(&'a str),
    /// By its number, with a modifier.
    Operand(usize, Option<char>),
    /// `${:uid}`: a number that differs in each copy of the instruction.
    Unique,
    /// `${:comment}`: what starts a comment.
    Comment,
}

const MALFORMED: &str = "a `$` in the assembly starts no operand or escape; a plain one is `$$`";

/// Of each `$(first$|second$)`, keeps the variant with this index.
pub(super) fn parse(template: &str, dialect: usize) -> Result<Vec<Fragment<'_>>, &'static str> {
    let (mut fragments, mut variant, mut rest) = (Vec::new(), None, template);
    while let Some((text, escape)) = rest.split_once('$') {
        let is_kept = variant.is_none_or(|index| index == dialect);
        let length = match escape.chars().next().ok_or(MALFORMED)? {
            '{' => escape.find('}').ok_or(MALFORMED)? + 1,
            '0'..='9' => escape.bytes().take_while(u8::is_ascii_digit).count(),
            other => other.len_utf8(),
        };
        let (escape, after) = escape.split_at(length);
        let fragment = match (escape, variant) {
            ("(", None) | ("|" | ")", Some(_)) => {
                variant = (escape != ")").then(|| variant.map_or(0, |index| index + 1));
                Fragment::Text("")
            }
            ("$" | "|", _) => Fragment::Text(escape),
            (")", None) => Fragment::Text("}"),
            ("{:private}", _) => Fragment::Text(".L"),
            ("{:uid}", _) => Fragment::Unique,
            ("{:comment}", _) => Fragment::Comment,
            _ => operand(escape.trim_matches(['{', '}'])).ok_or(MALFORMED)?,
        };
        if is_kept {
            fragments.extend([Fragment::Text(text), fragment]);
        }
        rest = after;
    }
    if variant.is_some() {
        return Err("a `$(` in the assembly has no `$)`");
    }
    fragments.push(Fragment::Text(rest));
    Ok(fragments)
}

/// `0` or `0:w`.
fn operand(text: &str) -> Option<Fragment<'static>> {
    Some(match text.split_once(':') {
        Some((number, modifier)) => Fragment::Operand(number.parse().ok()?, Some(modifier.parse().ok()?)),
        None => Fragment::Operand(text.parse().ok()?, None),
    })
}
