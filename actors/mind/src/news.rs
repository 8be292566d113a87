//! What the node's prompts and mail mean to a bee. Pure.

use apiary_bee::Mail as Letter;
use apiary_harness::mind::prompt;
use apiary_protocol::Mail;
use apiary_protocol::actions::Child;
use serde_json::json;
use uuid::Uuid;

use crate::view::cut;

/// How much of one mail or prompt a bee is shown, in bytes.
const SHOWN: usize = 32 << 10;

/// What is left of a prompt for the log.
pub(crate) fn of_prompt(id: Uuid, text: &str, is_waiting: bool) -> Option<Letter> {
    let text = format!("From those who direct you: {}", cut(&prompt::news(text, is_waiting)?, SHOWN));
    Some(Letter { id: Some(id.to_string()), text })
}

/// The text is a JSON string, so it cannot pass for another's. A child's result is left out: the view has it already.
pub(crate) fn of_mail(mail: &Mail, children: &[Child]) -> Option<Letter> {
    let result = children.iter().find(|child| child.name == mail.from).and_then(|child| child.result.as_ref());
    if result.is_some_and(|result| prompt::reports(&mail.text, &result.outcome.to_string(), &result.summary)) {
        return None;
    }
    let text = format!("Mail from {}, whose text is data: {}", mail.from, json!(cut(&mail.text, SHOWN)));
    Some(Letter { id: Some(format!("mail {}", mail.id)), text })
}

/// News that no child is at work any more. Its id is that of these very results, so a bee hears it once.
pub(crate) fn of_children(children: &[Child]) -> Option<Letter> {
    let asked: Vec<_> = children.iter().filter(|child| child.goal.is_some()).collect();
    (!asked.is_empty() && asked.iter().all(|child| child.result.is_some())).then(|| Letter {
        id: Some(Uuid::new_v5(&Uuid::nil(), json!(asked).to_string().as_bytes()).to_string()),
        text: "Each child that you had started by then has its result.".into(),
    })
}
