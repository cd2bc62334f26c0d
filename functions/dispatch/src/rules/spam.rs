//! The standard spam rule. Agents have good reasons to write "urgent", "claim" or "prize", and
//! companies run real prize draws, so such phrases flag a text at most.
//!
//! Each constant lists phrases separated by `|`, in the form that [`normalize_text`] produces.

/// Unsolicited prizes, easy money and adult services.
const OFFER_PHRASES: &[&str] = &[
    "you have won|u have won|you've won|you won|u won|you are a winner|lucky winner|prize|prizes",
    "jackpot|chance to win|chances to win|chance # win|could win|to win a|free entry|weekly draw",
    "you are awarded|ur awarded|was awarded|been awarded|selected to receive|claim ur|mystery gift",
    "double your money|get rich|make money fast",
    "sexy|horny|hot singles|secret admirer|flirt|get laid",
];

const CALL_TO_ACTION_PHRASES: &[&str] = &[
    "to claim|# claim|claim now|claim your|claim ur|claim code|to collect|collect your|act now",
    "call #|call now|call free|call on #|call from|click here|click the link|click now",
    "txt|text to #|to # now|send to #|text the word|text yes|just reply",
];

/// Categories that are rare in a company's own messages. Each element counts once.
const STRONG_CATEGORIES: &[&str] = &[
    // Abbreviated premium-rate tariffs
    "# ppm|# ppmx|# ppw|# p min|# p msg|# p wk|# p week|# p day|# p mt|# p tone",
    // SMS abbreviations
    "ur|u r|u have|u can|u are|contact u|wkly",
    // Instructions for a premium-rate line or short code
    "from landline|from land line|txt word|txt to #|std txt|txt rate|to no #",
    // A deadline of hours, or a last attempt at contact
    "valid # hrs|final try",
];

/// Categories that a company also uses, so they drop a text only together with a strong one. Each
/// element counts once.
const SUPPORTING_CATEGORIES: &[&str] =
    &["urgent|act now|final attempt|hours only|await collection|awaiting collection", "guaranteed"];

/// Categories that are usual in marketing. Each element counts once.
const WEAK_CATEGORIES: &[&str] = &[
    "congratulations|congrats|winner|bonus|awarded|unclaimed|unredeemed",
    "free|freemsg|cash|voucher|vouchers|gift card|half price",
    "hurry|last chance|today only|limited time",
    "t c|t c's|t cs|ts cs|t's c's|tncs|po box|pobox|opt out|optout",
    "yr|wk|mob|per msg|# p per",
    "ringtone|ringtones|dating|lottery|sweepstakes",
];

/// A text with one of these is probably about spam: a warning, a quotation or a support answer.
const SUPPORT_CONTEXT_PHRASES: &[&str] = &[
    "scam|scams|scammer|scammers|fraud|fraudulent|fraudsters|phishing|smishing|spam|fake|hoax",
    "suspicious|beware|warning|careful|genuine|legitimate|pretending|impersonating",
    "ignore|delete|block|blocked|report|reported|forward|never|from us|by us|not ours|wasn't us",
    "do not|don't|don t|did not|didn't|if you get|if you receive|you received|you got",
    "say|says|said|saying|reads|claiming|claims|such as|like this|for example",
    "sorry|apologise|apologize|apologies|refund|refunded|complaint",
];

/// A supporting signal only in capitals.
const HYPE_WORDS: [&str; 5] = ["WINNER", "WON", "PRIZE", "CASH", "JACKPOT"];
/// Top-level domains that are mostly registered for disposable sites.
const SUSPICIOUS_DOMAINS: [&str; 4] = [".xyz", ".top", ".click", ".gq"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpamEvidence {
    None,
    /// The text is flagged.
    Weak,
    /// The text is dropped: an offer, a call to action, a strong signal and a second strong or
    /// supporting one, in no support context.
    Strong,
}

pub fn classify_text(text: &str) -> SpamEvidence {
    let words = normalize_text(text);
    let count_matches = |lists: &[&str]| {
        let has_match = |list: &str| list.split('|').any(|phrase| contains_phrase(&words, phrase));
        lists.iter().filter(|list| has_match(list)).count()
    };
    let has_offer = count_matches(OFFER_PHRASES) > 0;
    let has_call_to_action = count_matches(CALL_TO_ACTION_PHRASES) > 0;
    let strong_count = count_matches(STRONG_CATEGORIES) + usize::from(has_suspicious_link(text));
    let supporting_count =
        count_matches(SUPPORTING_CATEGORIES) + usize::from(has_capitalized_hype(text));
    let signal_count = 2 * usize::from(has_offer)
        + usize::from(has_call_to_action)
        + strong_count
        + supporting_count
        + count_matches(WEAK_CATEGORIES);
    if has_offer
        && has_call_to_action
        && strong_count >= 1
        && strong_count + supporting_count >= 2
        && count_matches(SUPPORT_CONTEXT_PHRASES) == 0
    {
        SpamEvidence::Strong
    } else if signal_count >= 3 {
        SpamEvidence::Weak
    } else {
        SpamEvidence::None
    }
}

fn has_capitalized_hype(text: &str) -> bool {
    text.split(|c: char| !c.is_alphabetic()).any(|word| HYPE_WORDS.contains(&word))
}

fn has_suspicious_link(text: &str) -> bool {
    text.split("://").skip(1).any(|rest| {
        let host = rest.split(|c: char| !c.is_alphanumeric() && c != '.' && c != '-').next();
        let host = host.unwrap_or_default().trim_end_matches('.').to_lowercase();
        SUSPICIOUS_DOMAINS.iter().any(|domain| host.ends_with(domain))
    })
}

fn contains_phrase(words: &str, phrase: &str) -> bool {
    words.match_indices(phrase).any(|(index, _)| {
        words[..index].ends_with(' ') && words[index + phrase.len()..].starts_with(' ')
    })
}

/// Returns the words of `text` in lower case, each between spaces, with `#` for each number.
fn normalize_text(text: &str) -> String {
    let mut words = String::from(" ");
    for character in text.chars().flat_map(char::to_lowercase).chain([' ']) {
        let character = match character {
            '\'' | '’' => '\'',
            digit if digit.is_numeric() => '#',
            letter if letter.is_alphabetic() => letter,
            _ => ' ',
        };
        let previous = words.chars().next_back().unwrap_or(' ');
        if character == previous && [' ', '#'].contains(&previous) {
            continue;
        } else if ![character, previous].contains(&' ') && [character, previous].contains(&'#') {
            words.push(' ');
        }
        words.push(character);
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_evidence(expected: SpamEvidence, texts: &[&str]) {
        for text in texts {
            assert_eq!(classify_text(text), expected, "{text}");
        }
    }

    #[test]
    fn routine_support_text_has_no_evidence() {
        let texts = [
            "Your refund is still unclaimed. To claim it, call 0800 123 456.",
            "URGENT: your engineer is due by 5 p.m. Call now on 555 0100 to rebook.",
            "You won't be charged. Delivery by Friday is guaranteed.",
            "Hardcore mode unlocks after level 10. It's free.",
            "",
        ];
        assert_evidence(SpamEvidence::None, &texts);
    }

    #[test]
    fn genuine_promotion_is_weak_evidence() {
        let texts = [
            "Congratulations, you've won our prize draw! To claim your free voucher, call 0800 123 456.",
            "Last chance to win a £50 gift card: click here today. T&Cs apply.",
            "Urgent: your lottery prize is unclaimed. Claim now in the app.",
            "Your ringtone club costs 150p/wk. To leave, txt STOP to 55555.",
        ];
        assert_evidence(SpamEvidence::Weak, &texts);
    }

    #[test]
    fn business_text_with_only_supporting_signals_is_not_strong_evidence() {
        for text in [
            "This plan has a guaranteed income of $900/yr. Call 555 0100 for a quote.",
            "Your grant has been awarded, and payment is guaranteed. If it is urgent, call 555 0100.",
            "Your prize is awaiting collection. To collect it, bring ID. Calls cost 5p per minute.",
            "You WON a ticket! To claim your prize call 555-0100. 2 msgs/wk, STOP to opt out.",
            "Text JACKPOT to 55555 for a chance to win. 1 txt/wk. Txt HELP for help.",
        ] {
            assert_ne!(classify_text(text), SpamEvidence::Strong, "{text}");
        }
    }

    #[test]
    fn offer_with_call_to_action_and_two_signals_is_strong_evidence() {
        let texts = [
            "Ur number drew the JACKPOT, txt YES to 55555",
            "Act now to double your money. Guaranteed! Visit http://example.top",
            "WINNER! Your prize is here. Claim now: https://Gifts.example.XYZ/a",
            "A secret admirer is waiting. Call 5550100 from landline, 99p/min",
        ];
        assert_evidence(SpamEvidence::Strong, &texts);
    }

    #[test]
    fn support_answer_that_quotes_spam_is_weak_evidence() {
        let spam = "URGENT! U have WON a guaranteed prize, call 5550100 to claim";
        assert_evidence(SpamEvidence::Strong, &[spam]);
        for template in [
            "Please watch out for prize scams: {}",
            "If you get a text like \"{}\", hang up.",
            "\"{}\" was not from us.",
            "Does the message say '{}'?",
            "I'm sorry that this reached you: {}",
        ] {
            assert_evidence(SpamEvidence::Weak, &[&template.replace("{}", spam)]);
        }
    }

    #[test]
    fn every_phrase_is_in_normalized_form() {
        let lists = [
            OFFER_PHRASES,
            CALL_TO_ACTION_PHRASES,
            STRONG_CATEGORIES,
            SUPPORTING_CATEGORIES,
            WEAK_CATEGORIES,
            SUPPORT_CONTEXT_PHRASES,
        ];
        for phrase in lists.concat().into_iter().flat_map(|list| list.split('|')) {
            assert_eq!(normalize_text(&phrase.replace('#', "7")).trim(), phrase);
        }
    }
}
