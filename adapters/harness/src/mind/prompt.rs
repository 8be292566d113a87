//! What the node's prompts say to a bee. Pure.
//!
//! They are written for an agent that keeps a conversation. A bee is shown its goal and its log at every step, and its
//! mail is pulled for it, so most of them say nothing new. They are known by their opening words, and a test beside
//! their texts holds the two together.

/// Begins each paragraph that the node wrote itself.
const MARK: &str = "[apiary] ";
const PARK: &str = "You are being parked";
const REMINDER: &str = "You stopped without resolving";
/// These quote a text, which goes on until the next mark.
const QUOTING: [&str; 3] = ["Your goal, revision", "Your park note", REMINDER];
const KNOWN: [&str; 5] = [
    "You have unread mail",
    "You are resumed",
    "Your last turn was cut short",
    "This is a fresh start",
    "Your goal is withdrawn",
];

pub fn is_park(prompt: &str) -> bool {
    prompt.strip_prefix(MARK).is_some_and(|text| text.starts_with(PARK))
}

/// Whether this mail only reports that result.
pub fn reports(mail: &str, outcome: &str, summary: &str) -> bool {
    mail == format!("Result: {outcome}\n{summary}")
}

/// What a bee does not know: a caller's own words, a warning about the budget, or that waiting is of no use.
pub fn news(prompt: &str, is_waiting: bool) -> Option<String> {
    let (mut kept, mut quoting) = (Vec::new(), false);
    for paragraph in prompt.split("\n\n") {
        let Some(own) = paragraph.strip_prefix(MARK) else {
            kept.extend((!quoting).then_some(paragraph));
            continue;
        };
        quoting = QUOTING.iter().any(|start| own.starts_with(start));
        if own.starts_with(REMINDER) && is_waiting {
            kept.push("Nothing that you could wait for is under way. Go on, or resolve.");
        } else if !quoting && !KNOWN.iter().any(|start| own.starts_with(start)) {
            kept.push(paragraph);
        }
    }
    (!kept.is_empty()).then(|| kept.join("\n\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_bee_does_not_know_is_kept_of_a_prompt() {
        let resumed = "[apiary] Your park note:\none\n\ntwo\n\n[apiary] You are resumed.";
        assert_eq!(news(&format!("{resumed}\n\n[apiary] Your goal, revision 2:\nthree\n\nfour"), false), None);
        let mixed = format!("{resumed}\n\nfive\n\nsix\n\n[apiary] You have unread mail.\n\n[apiary] Wrap up.");
        assert_eq!(news(&mixed, false).unwrap(), "five\n\nsix\n\n[apiary] Wrap up.");
    }
}
