//! Works out the expressions in an instruction, such as `(32-5)&31` and `x+8`, as the GNU assembler does.

use super::token::Token;

/// How deep parentheses and signs may nest.
const DEEPEST: usize = 32;

/// Puts one token in place of each expression.
pub(super) fn fold(tokens: &mut Vec<Token>) {
    let (mut next, mut kept) = (0, 0);
    while next < tokens.len() {
        // In `8(sp)` and `%lo(x)` the parentheses belong to the operand.
        let is_applied = tokens[next] == Token::Punct(b'(') && kept > 1 && !matches!(tokens[kept - 1], Token::Punct(_));
        let folded = if is_applied { None } else { expression(&tokens[next..], 0, 0) };
        let (token, rest) = folded.unwrap_or((tokens[next], &tokens[next + 1..]));
        next = tokens.len() - rest.len();
        tokens[kept] = token;
        kept += 1;
    }
    tokens.truncate(kept);
}

/// The longest expression at the start whose operators bind at least this tightly, and what follows it.
fn expression(tokens: &[Token], least: u8, depth: usize) -> Option<(Token, &[Token])> {
    let (mut left, mut rest) = operand(tokens, depth)?;
    while let Some((operator, precedence, after)) = operator(rest)
        && precedence >= least
        && let Some((right, after)) = expression(after, precedence + 1, depth)
        && let Some(result) = apply(operator, left, right)
    {
        (left, rest) = (result, after);
    }
    Some((left, rest))
}

fn operand(tokens: &[Token], depth: usize) -> Option<(Token, &[Token])> {
    match tokens.split_first()? {
        (&value @ (Token::Int(_) | Token::Float(_) | Token::Place(..)), rest) => Some((value, rest)),
        _ if depth > DEEPEST => None,
        (&Token::Punct(b'('), rest) => match expression(rest, 0, depth + 1)? {
            (value, [Token::Punct(b')'), rest @ ..]) => Some((value, rest)),
            _ => None,
        },
        (&Token::Punct(sign @ (b'-' | b'+' | b'~')), rest) => match (sign, operand(rest, depth + 1)?) {
            (b'+', same) => Some(same),
            (b'-', (Token::Int(value), rest)) => Some((Token::Int(value.wrapping_neg()), rest)),
            (b'-', (Token::Float(value), rest)) => Some((Token::Float(-value), rest)),
            (b'~', (Token::Int(value), rest)) => Some((Token::Int(!value), rest)),
            _ => None,
        },
        _ => None,
    }
}

/// The operator at the start, its precedence, and what follows it. Unlike in C, `&` binds more tightly than `+`.
fn operator(tokens: &[Token]) -> Option<(u8, u8, &[Token])> {
    match *tokens {
        [Token::Punct(first @ (b'<' | b'>')), Token::Punct(second), ref rest @ ..] if first == second => {
            Some((first, 2, rest))
        }
        [Token::Punct(operator @ (b'*' | b'/')), ref rest @ ..] => Some((operator, 2, rest)),
        [Token::Punct(operator @ (b'&' | b'|' | b'^')), ref rest @ ..] => Some((operator, 1, rest)),
        [Token::Punct(operator @ (b'+' | b'-')), ref rest @ ..] => Some((operator, 0, rest)),
        _ => None,
    }
}

fn apply(operator: u8, left: Token, right: Token) -> Option<Token> {
    match (operator, left, right) {
        (b'+', Token::Place(place, addend), Token::Int(more))
        | (b'+', Token::Int(more), Token::Place(place, addend)) => Some(Token::Place(place, addend.wrapping_add(more))),
        (b'-', Token::Place(place, addend), Token::Int(less)) => Some(Token::Place(place, addend.wrapping_sub(less))),
        (_, Token::Int(left), Token::Int(right)) => Some(Token::Int(match operator {
            b'+' => left.wrapping_add(right),
            b'-' => left.wrapping_sub(right),
            b'*' => left.wrapping_mul(right),
            b'/' => left.checked_div(right)?,
            b'&' => left & right,
            b'|' => left | right,
            b'^' => left ^ right,
            b'<' => left.unbounded_shl(right.try_into().ok()?),
            _ => (left as u64).unbounded_shr(right.try_into().ok()?) as i64,
        })),
        _ => None,
    }
}

/// A number in decimal, or in hexadecimal, binary or octal after `0x`, `0b` or `0`.
pub(super) fn parse_int(text: &[u8]) -> Option<i64> {
    let (radix, digits) = match text {
        [b'-', rest @ ..] if rest.first().is_some_and(u8::is_ascii_digit) => {
            return parse_int(rest).map(i64::wrapping_neg);
        }
        [b'0', b'x' | b'X', digits @ ..] => (16, digits),
        [b'0', b'b' | b'B', digits @ ..] => (2, digits),
        [b'0', ..] => (8, text),
        _ => (10, text),
    };
    let append = |value: u64, &digit: &u8| {
        value.checked_mul(radix)?.checked_add(char::from(digit).to_digit(radix as u32)?.into())
    };
    if digits.is_empty() { None } else { digits.iter().try_fold(0, append).map(|value| value as i64) }
}

#[cfg(test)]
mod tests {
    use super::super::token::Word;
    use super::*;

    fn tokens(text: &str) -> Vec<Token> {
        let token = |word: &str| match (parse_int(word.as_bytes()), word.as_bytes()) {
            (Some(value), _) => Token::Int(value),
            (_, &[byte]) => Token::Punct(byte),
            (_, word) => Token::Word(Word::new(word).unwrap()),
        };
        text.split(' ').map(token).collect()
    }

    #[test]
    fn expressions_are_folded_and_operands_keep_their_parentheses() {
        for (text, expected) in [
            ("ror # ( ( 32 - 5 ) & 31 )", "ror # 27"),
            ("li 1 + 3 & 2 , 2 + 3 * 4 , 9 - 3 - 2", "li 3 , 14 , 4"),
            ("li ~ 0 > > 60 , 1 < < 64 , - 0x10 , 010", "li 15 , 0 , -16 , 8"),
            ("movq 16 + 8 ( %rax , %rbx , 5 - 1 )", "movq 24 ( %rax , %rbx , 4 )"),
            ("lui %hi ( 1 + 2 ) , 1 / 0", "lui %hi ( 3 ) , 1 / 0"),
            ("jmp * 8 ( %rax )", "jmp * 8 ( %rax )"),
        ] {
            let mut folded = tokens(text);
            fold(&mut folded);
            assert_eq!(folded, tokens(expected), "{text}");
        }
    }
}
