//! A sheet's number formats that format the digits of a code, such as `00000` or
//! `(000) 000-0000`. A format for a quantity only rounds or decorates, and is ignored.

#[derive(Clone, Copy, PartialEq)]
enum Token {
    /// `0`, which pads with a zero.
    RequiredDigit,
    /// `#` or `?`.
    OptionalDigit,
    Literal(char),
}

#[derive(Default)]
struct Section {
    /// The section's condition, such as `<=99999`.
    condition: Option<String>,
    tokens: Vec<Token>,
    is_quantity: bool,
}

pub struct NumberFormat(Vec<Section>);

impl NumberFormat {
    pub fn parse(format_code: &str) -> Self {
        let (mut sections, mut section) = (Vec::new(), Section::default());
        let mut characters = format_code.chars();
        while let Some(character) = characters.next() {
            match character {
                ';' => sections.push(std::mem::take(&mut section)),
                '0' => section.tokens.push(Token::RequiredDigit),
                'G' if let Some(rest) = characters.as_str().strip_prefix("eneral") => {
                    characters = rest.chars();
                    section.tokens.push(Token::RequiredDigit);
                }
                '#' | '?' => section.tokens.push(Token::OptionalDigit),
                '\\' => section.tokens.extend(characters.next().map(Token::Literal)),
                '"' => {
                    let literal =
                        characters.by_ref().take_while(|next_character| *next_character != '"');
                    section.tokens.extend(literal.map(Token::Literal));
                }
                // Alignment, with the character whose width it takes.
                '_' | '*' => drop(characters.next()),
                '[' => {
                    let text: String = characters
                        .by_ref()
                        .take_while(|next_character| *next_character != ']')
                        .collect();
                    if text.starts_with(['<', '>', '=']) {
                        section.condition = Some(text);
                    }
                }
                '.' | ',' | '%' | '/' | '@' => section.is_quantity = true,
                literal => section.tokens.push(Token::Literal(literal)),
            }
        }
        sections.push(section);
        Self(sections)
    }

    /// The text that the sheet shows, if `number` is a non-negative integer in a code's format.
    pub fn format_code(&self, number: f64) -> Option<String> {
        let section = self.0.iter().find(|section| section.matches_number(number))?;
        let is_digit = |token: &Token| !matches!(token, Token::Literal(_));
        let first_digit_index = section.tokens.iter().position(is_digit)?;
        let placeholder_count = section.tokens.iter().filter(|token| is_digit(token)).count();
        let has_letter_prefix = (section.tokens[..first_digit_index].iter())
            .any(|token| matches!(token, Token::Literal(literal) if literal.is_alphabetic()));
        let is_code = !section.is_quantity && (placeholder_count > 1 || has_letter_prefix);
        if !is_code || number < 0.0 || number.fract() != 0.0 {
            return None;
        }
        let digits = number.to_string();
        let (mut digits, mut reversed_text) = (digits.chars().rev(), String::new());
        for (index, token) in section.tokens.iter().enumerate().rev() {
            match token {
                Token::RequiredDigit => reversed_text.push(digits.next().unwrap_or('0')),
                Token::OptionalDigit => reversed_text.extend(digits.next()),
                Token::Literal(literal) => reversed_text.push(*literal),
            }
            if index == first_digit_index {
                reversed_text.extend(digits.by_ref());
            }
        }
        Some(reversed_text.chars().rev().collect())
    }
}

impl Section {
    fn matches_number(&self, number: f64) -> bool {
        let Some(condition) = &self.condition else { return true };
        let operand = condition.trim_start_matches(['<', '>', '=']).trim().parse();
        operand.is_ok_and(|operand: f64| {
            condition.contains('<') && number < operand
                || condition.contains('>') && number > operand
                || condition.contains('=') && number == operand
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_are_formatted_and_quantities_are_not() {
        let zip_code = "[<=99999]00000;00000\\-0000";
        for (format_code, number, expected) in [
            ("00000;@", 2138.0, Some("02138")),
            ("[Blue][$-409]00000_)", 2138.0, Some("02138")),
            (zip_code, 2138.0, Some("02138")),
            (zip_code, 21381234.0, Some("02138-1234")),
            ("[<=9999999]###\\-####;\\(###\\)\\ ###\\-####", 4155550101.0, Some("(415) 555-0101")),
            ("\"c-\"0000", 12345.0, Some("c-12345")),
            ("000\\.000", 1234.0, Some("001.234")),
            ("\"C-\"0", 7.0, Some("C-7")),
            ("\"C-\"General", 1001.0, Some("C-1001")),
            ("General", 7.0, None),
            ("#,##0", 1234.0, None),
            ("0.00", 7.0, None),
            ("00000", 7.5, None),
        ] {
            let text = NumberFormat::parse(format_code).format_code(number);
            assert_eq!(text.as_deref(), expected, "{format_code}");
        }
    }
}
