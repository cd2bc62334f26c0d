//! Numbers as text. A column has one decimal mark and one currency, inferred from its values.

use std::collections::BTreeMap;

/// Currency codes from ISO 4217.
const CURRENCY_CODES: &str = "AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD \
    BND BOB BRL BSD BTN BWP BYN BZD CAD CDF CHF CLP CNY COP CRC CUP CVE CZK DJF DKK DOP DZD EGP \
    ERN ETB EUR FJD FKP GBP GEL GHS GIP GMD GNF GTQ GYD HKD HNL HTG HUF IDR ILS INR IQD IRR ISK \
    JMD JOD JPY KES KGS KHR KMF KPW KRW KWD KYD KZT LAK LBP LKR LRD LSL LYD MAD MDL MGA MKD MMK \
    MNT MOP MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG \
    QAR RON RSD RUB RWF SAR SBD SCR SDG SEK SGD SHP SLE SOS SRD SSP STN SVC SYP SZL THB TJS TMT \
    TND TOP TRY TTD TWD TZS UAH UGX USD UYU UZS VES VND VUV WST XAF XCD XCG XOF XPF YER ZAR ZMW ZWG";
const CURRENCY_SYMBOLS: &str = "$¢£¤¥₡₦₩₪₫€₱₴₹₺₽฿";
const GROUP_SEPARATORS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum DecimalMark {
    Point,
    Comma,
}

/// The decimal mark and the currency of one column, inferred from its values.
#[derive(Clone, Default)]
pub struct NumberConvention {
    /// From `--decimal`, which overrides the evidence.
    explicit_mark: Option<DecimalMark>,
    /// By section index, because joined exports may come from different locales.
    mark_evidence: BTreeMap<usize, MarkEvidence>,
    currency: Option<String>,
    has_mixed_currencies: bool,
}

/// The first line with a number that is valid only with each decimal mark.
#[derive(Clone, Copy, Default)]
struct MarkEvidence {
    point_line: Option<u64>,
    comma_line: Option<u64>,
}

/// One cell's number under each decimal mark, normalized to a decimal point and no grouping.
struct ParsedAmount<'a> {
    with_point: Option<String>,
    with_comma: Option<String>,
    currency: &'a str,
}

impl NumberConvention {
    pub fn new(explicit_mark: Option<DecimalMark>) -> Self {
        Self { explicit_mark, ..Self::default() }
    }

    pub fn add_evidence(&mut self, text: &str, line: u64, section_index: usize) {
        let evidence = self.mark_evidence.entry(section_index).or_default();
        let ParsedAmount { with_point, with_comma, currency } = ParsedAmount::parse(text);
        match (with_point, with_comma) {
            (None, None) => return,
            (Some(_), None) => evidence.point_line = evidence.point_line.or(Some(line)),
            (None, Some(_)) => evidence.comma_line = evidence.comma_line.or(Some(line)),
            (Some(_), Some(_)) => {}
        }
        if !currency.is_empty() {
            self.has_mixed_currencies |=
                self.currency.get_or_insert_with(|| currency.into()) != currency;
        }
    }

    /// `text` with a decimal point and no grouping, or `None` if it is not a number. An error is a
    /// phrase that follows the value.
    pub fn normalize_number(
        &self,
        text: &str,
        section_index: usize,
    ) -> Result<Option<String>, String> {
        const DECIMAL_OPTION_HINT: &str = "add --decimal point or --decimal comma";
        let ParsedAmount { with_point, with_comma, currency } = ParsedAmount::parse(text);
        if with_point.is_none() && with_comma.is_none() {
            return Ok(None);
        } else if self.has_mixed_currencies && !currency.is_empty() {
            return Err("is in a column that has several currencies; use type string".into());
        } else if with_point == with_comma {
            return Ok(with_point);
        }
        let evidence = self.mark_evidence.get(&section_index).copied().unwrap_or_default();
        let mark = match (self.explicit_mark, evidence.point_line, evidence.comma_line) {
            (Some(mark), ..) => mark,
            (None, Some(_), None) => DecimalMark::Point,
            (None, None, Some(_)) => DecimalMark::Comma,
            (None, Some(point_line), Some(comma_line)) => {
                return Err(format!(
                    "is in a column with a decimal point on line {point_line} and a decimal comma \
                     on line {comma_line}; correct one, or {DECIMAL_OPTION_HINT}"
                ));
            }
            (None, None, None) => {
                let [point, comma] = [with_point, with_comma].map(Option::unwrap_or_default);
                return Err(format!("can be {point} or {comma}; {DECIMAL_OPTION_HINT}"));
            }
        };
        let number = if mark == DecimalMark::Point { with_point } else { with_comma };
        number.map(Some).ok_or_else(|| "does not have the decimal mark that --decimal names".into())
    }
}

impl<'a> ParsedAmount<'a> {
    fn parse(text: &'a str) -> Self {
        // Accounting formats write -5 as (5) or 5-, with a currency inside or outside the sign.
        let (text, outer_currency) = split_currency(text);
        // Accounting formats write zero as a dash.
        let text = if text == "-" && !outer_currency.is_empty() { "0" } else { text };
        let negated_text = (text.strip_prefix('(').and_then(|text| text.strip_suffix(')')))
            .or(text.strip_suffix('-'))
            .or(text.strip_prefix(['-', '−']));
        let (amount, inner_currency) =
            split_currency(negated_text.or(text.strip_prefix('+')).unwrap_or(text));
        let sign = if negated_text.is_some() { "-" } else { "" };
        Self {
            with_point: remove_grouping(sign, amount, '.', ','),
            with_comma: remove_grouping(sign, amount, ',', '.'),
            currency: if outer_currency.is_empty() { inner_currency } else { outer_currency },
        }
    }
}

/// Splits a leading or trailing currency, such as `$`, `R$` or `USD`, from the rest of `text`.
fn split_currency(text: &str) -> (&str, &str) {
    let is_symbol = |character: char| CURRENCY_SYMBOLS.contains(character);
    let is_part = |character: char| {
        character.is_ascii_uppercase() || !character.is_ascii_digit() && is_symbol(character)
    };
    let (unprefixed_text, unsuffixed_text) =
        (text.trim_start_matches(is_part), text.trim_end_matches(is_part));
    let (rest, currency) = match unprefixed_text.len() < text.len() {
        true => (unprefixed_text, &text[..text.len() - unprefixed_text.len()]),
        false => (unsuffixed_text, &text[unsuffixed_text.len()..]),
    };
    // A space distinguishes a currency code from an id such as ABC123.
    let is_code =
        currency.len() == 3 && rest.trim().len() < rest.len() && CURRENCY_CODES.contains(currency);
    match currency.ends_with(is_symbol) || is_code {
        true => (rest.trim(), currency),
        false => (text.trim(), ""),
    }
}

/// `None` unless `amount` is unsigned, and its group separators are in valid positions.
fn remove_grouping(sign: &str, amount: &str, decimal: char, grouping: char) -> Option<String> {
    let (integer, fraction) = amount.split_once(decimal).unwrap_or((amount, ""));
    let is_separator = |character| character == grouping || GROUP_SEPARATORS.contains(&character);
    let groups: Vec<_> = integer.split(is_separator).collect();
    if let [first_group, middle_groups @ .., last_group] = &groups[..] {
        // The Indian numbering system uses two-digit groups above the thousands.
        let has_size = |size| {
            middle_groups.iter().all(|group| group.len() == size) && first_group.len() <= size
        };
        let is_grouped = last_group.len() == 3 && (has_size(3) || has_size(2));
        if !is_grouped || first_group.is_empty() || first_group.starts_with('0') {
            return None;
        }
    }
    let point = if fraction.is_empty() { "" } else { "." };
    let number = format!("{sign}{}{point}{fraction}", groups.concat());
    let is_unsigned =
        amount.starts_with(|character: char| character.is_ascii_digit() || character == decimal);
    (is_unsigned && number.parse::<f64>().is_ok()).then_some(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Parses the first value of `column`.
    fn parse_first(column: &[&str]) -> Result<Option<f64>, String> {
        let mut convention = NumberConvention::default();
        column.iter().zip(1..).for_each(|(text, line)| convention.add_evidence(text, line, 0));
        Ok(convention.normalize_number(column[0], 0)?.map(|number| number.parse().unwrap()))
    }

    #[test]
    fn ambiguous_number_takes_the_decimal_mark_of_its_column() {
        assert_eq!(parse_first(&["2.500", "1.234,56"]), Ok(Some(2500.0)));
        assert_eq!(parse_first(&["2.500", "0.5"]), Ok(Some(2.5)));
        assert_eq!(parse_first(&["2,500", "1,000,000"]), Ok(Some(2500.0)));
        assert!(parse_first(&["2.500", "7"]).unwrap_err().contains("can be 2.500 or 2500"));
        assert!(parse_first(&["1.5", "1,5"]).unwrap_err().contains("comma on line 2"));
    }

    #[test]
    fn signs_and_currencies_are_parsed_and_other_text_is_not() {
        for text in ["(1,234.5)", "1234.5-", "−1234.5", "-$1,234.50", "$-1234.5", "($1,234.50)"] {
            assert_eq!(parse_first(&[text]), Ok(Some(-1234.5)), "{text}");
        }
        for text in ["1.234,50\u{a0}€", "USD 1,234.50", "R$ 1.234,50", "+1234.5", "1.2345E+3"] {
            assert_eq!(parse_first(&[text]), Ok(Some(1234.5)), "{text}");
        }
        assert_eq!(parse_first(&["₹1,23,456.50"]), Ok(Some(123_456.5)));
        for text in ["1,2,3", "12 5", "1.2.3", "NaN", "inf", "(-5)", "-", "5%", "$5K", "ABC123"] {
            assert_eq!(parse_first(&[text]), Ok(None), "{text}");
        }
        assert_eq!(parse_first(&["5 MIL"]), Ok(None));
        for text in ["$-", "$   -", "-   €"] {
            assert_eq!(parse_first(&[text]), Ok(Some(0.0)), "{text}");
        }
        assert!(parse_first(&["$5", "€5"]).unwrap_err().contains("several currencies"));
    }

    #[test]
    fn amount_parses_identically_in_every_locale() {
        let mut rng = fastrand::Rng::with_seed(1);
        let locales = [("", "."), ("", ","), (",", "."), (".", ","), ("\u{a0}", ","), ("'", ".")];
        for _ in 0..500 {
            let (thousands, units, cents) = (rng.i32(1..1000), rng.i32(0..1000), rng.i32(0..100));
            let (grouping, decimal) = rng.choice(locales).unwrap();
            let text = format!("-{thousands}{grouping}{units:03}{decimal}{cents:02}");
            let expected = format!("-{thousands}{units:03}.{cents:02}").parse().unwrap();
            assert_eq!(parse_first(&[&text]), Ok(Some(expected)), "{text}");
        }
    }
}
