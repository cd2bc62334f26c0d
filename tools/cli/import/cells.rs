//! Parses one cell as a key or a typed value. An error is a phrase that follows the value.

use serde_json::Value;
use shared::{
    fields::FieldType,
    phone::{PhoneCell, PhoneRegion, RegionSource},
};

use super::{
    numbers::NumberConvention,
    record::{Cell, CellKind},
};

const MAX_ID_BYTES: usize = 256;
const NULL_MARKERS: [&str; 3] = ["", "NULL", "\\N"];
/// Case-insensitive placeholders for a missing customer id. An all-zero id is also one.
const ID_PLACEHOLDERS: [&str; 10] =
    ["null", "(null)", "n/a", "na", "nan", "none", "unknown", "undefined", "tbd", "-1"];
const MAX_RECOVERED_PARTS: usize = 20;
const FORMULA_ERRORS: [&str; 8] =
    ["#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"];

/// The text without an export's wrapping, or `None` for a blank.
pub fn parse_text(cell: Cell<'_>) -> Result<Option<&str>, String> {
    // Exports write ="007" so that a spreadsheet keeps the zeros.
    let inner_text = cell.text.strip_prefix("=\"").and_then(|text| text.strip_suffix('"'));
    let text = inner_text.unwrap_or(cell.text);
    if let CellKind::Invalid(error) = cell.kind {
        return Err(error.into());
    } else if !text.is_ascii() && text.contains(char::REPLACEMENT_CHARACTER) {
        return Err("has undecodable characters; name the file's encoding with --encoding".into());
    } else if FORMULA_ERRORS.contains(&text) {
        return Err("is a spreadsheet's error".into());
    }
    Ok(Some(text).filter(|text| !NULL_MARKERS.contains(text)))
}

/// As [`parse_text`], for a value in which every digit is significant.
fn parse_exact_text(cell: Cell<'_>) -> Result<Option<&str>, String> {
    let Some(text) = parse_text(cell)? else { return Ok(None) };
    let has_exponent = text.split_once('+').is_some_and(|(head, _)| head.ends_with(['e', 'E']));
    if has_exponent && text.replace(',', ".").parse::<f64>().is_ok() {
        let hint = "export it again with the column formatted as text";
        return Err(format!("is a number whose digits a spreadsheet has dropped; {hint}"));
    }
    Ok(Some(text))
}

pub fn parse_id(cell: Cell<'_>) -> Result<Option<&str>, String> {
    match parse_exact_text(cell)? {
        Some(id) if id.len() > MAX_ID_BYTES => Err(format!("is longer than {MAX_ID_BYTES} bytes")),
        _ if matches!(cell.kind, CellKind::Number(number) if number.fract() != 0.0) => {
            Err("is a fraction, whose trailing zeros a sheet drops; format the column as text"
                .into())
        }
        id => Ok(id),
    }
}

/// As [`parse_id`], but a placeholder is a blank, so that it does not merge unrelated customers.
pub fn parse_customer_id(cell: Cell<'_>) -> Result<Option<&str>, String> {
    let is_placeholder = |id: &str| {
        id.trim_matches(['0', '-', '.', '?']).is_empty()
            || ID_PLACEHOLDERS.iter().any(|placeholder| placeholder.eq_ignore_ascii_case(id))
    };
    Ok(parse_id(cell)?.filter(|id| !is_placeholder(id)))
}

pub fn parse_region(cell: Cell) -> Result<Option<PhoneRegion>, String> {
    let parse_country = |text| {
        PhoneRegion::from_country(text)
            .ok_or_else(|| r#"is not a known country; write an ISO code such as "GB""#.into())
    };
    parse_text(cell)?.map(parse_country).transpose()
}

pub fn parse_phones(
    cell: Cell,
    (region, source): (PhoneRegion, RegionSource),
) -> Result<Option<PhoneCell>, String> {
    let parse_cell = |text| region.parse_cell(text, source).map_err(|error| error.to_string());
    parse_exact_text(cell)?.map(parse_cell).transpose()
}

/// The valid numbers in a `text` that [`parse_phones`] rejected.
pub fn recover_phones(text: &str, (region, source): (PhoneRegion, RegionSource)) -> Vec<String> {
    let parts =
        text.split(|character: char| character.is_alphabetic() || ";,|/&:#\n".contains(character));
    let parts = parts.filter(|part| part.contains(char::is_numeric)).take(MAX_RECOVERED_PARTS);
    let parse_part = |part: &str| region.parse_cell(part, source).ok().map(|cell| cell.numbers);
    let parse_words = |part: &str| -> Vec<String> {
        part.split_whitespace().take(MAX_RECOVERED_PARTS).filter_map(parse_part).flatten().collect()
    };
    parts.flat_map(|part| parse_part(part).unwrap_or_else(|| parse_words(part))).collect()
}

/// Returns null for a blank cell.
pub fn parse_value(
    cell: Cell,
    kind: FieldType,
    numbers: &NumberConvention,
    section_index: usize,
) -> Result<Value, String> {
    let text = if kind == FieldType::Number { parse_text(cell)? } else { parse_exact_text(cell)? };
    let Some(text) = text else { return Ok(Value::Null) };
    let value = match (kind, cell.kind) {
        (FieldType::String, _) => Some(text.into()),
        (_, CellKind::Number(number)) => kind.convert_value(&number.to_string().into()),
        (FieldType::Boolean, _) => kind.convert_value(&text.into()),
        _ => numbers
            .normalize_number(text, section_index)?
            .and_then(|number| kind.convert_value(&number.into())),
    };
    value.ok_or_else(|| format!("is not of type {}", kind.as_str()))
}
