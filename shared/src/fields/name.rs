//! The syntax of field and placeholder names.

/// Returns the name of a `{placeholder}` in `text`, for settings that are not templates.
pub(crate) fn find_placeholder(text: &str) -> Option<&str> {
    text.match_indices('{').find_map(|(index, _)| {
        // `\p{Lu}` is a character class in a regular expression.
        let is_class = text[..index].ends_with(r"\p") || text[..index].ends_with(r"\P");
        let (name, _) = text[index + 1..].split_once('}')?;
        (is_valid_name(name) && !is_class).then_some(name)
    })
}

pub(crate) fn is_valid_name(name: &str) -> bool {
    name.starts_with(|character: char| character.is_ascii_alphabetic())
        && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
}
