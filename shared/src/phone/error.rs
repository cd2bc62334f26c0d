//! The reasons that a cell of an export is rejected.

/// Each message is a phrase that follows the cell's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CellError {
    #[error(
        "is formatted as a North American number, but the region is another; give each row's \
         country in region_column, or write the number with + and its country code"
    )]
    NorthAmericanFormat,
    #[error("has letters after or inside the phone number; remove them")]
    Letters,
    #[error("is valid both with and without a country code; write it with + and its country code")]
    Ambiguous,
    #[error("is not one whole phone number, with its area code, or a list of such numbers")]
    Invalid,
}
