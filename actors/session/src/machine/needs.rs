//! What a session waits on a person for, and their answers.

use apiary_harness::{Command, Decision};
use apiary_protocol::{Error, Need, NeedKind, What};

use super::{Machine, Verdict};
use crate::prompts;
use crate::record::Waiting;

impl Machine<'_> {
    pub(super) fn ask(&mut self, kind: NeedKind, text: String, request: Option<String>) -> Need {
        let id = format!("{:08x}", self.fresh_id().as_fields().0);
        let need = Need { id, session: self.spec.name.clone(), kind, text, since: self.world.now };
        self.tell(What::Asked { id: need.id.clone(), need: kind, text: need.text.clone() });
        self.record.needs.push(Waiting { need: need.clone(), request });
        need
    }

    pub(super) fn has_need(&self, kind: NeedKind) -> bool {
        self.record.needs.iter().any(|waiting| waiting.need.kind == kind)
    }

    /// Keeps one need of this kind in the inbox for as long as there is a `text` for it. Says whether there is.
    pub(super) fn need_while(&mut self, kind: NeedKind, text: Option<String>) -> bool {
        self.record.needs.retain(|waiting| waiting.need.kind != kind || Some(&waiting.need.text) == text.as_ref());
        let Some(text) = text else { return false };
        if !self.has_need(kind) {
            self.ask(kind, text, None);
        }
        true
    }

    pub(super) fn answer(&mut self, id: &str, verdict: Verdict) -> Result<Need, Error> {
        let Some(Waiting { need, request }) = self.record.needs.iter().find(|waiting| waiting.need.id == id).cloned()
        else {
            return Err(Error::failed(format!("{id} no longer waits for an answer")).hint("see `keeper inbox`"));
        };
        let said = match &verdict {
            Verdict::Approve { .. } => "Yes.".to_owned(),
            Verdict::Reject(None) => "No.".to_owned(),
            Verdict::Reject(Some(why)) => format!("No: {why}"),
            Verdict::Answer(text) => text.clone(),
        };
        let decision = match (need.kind, verdict) {
            (NeedKind::Permission, Verdict::Approve { always: true }) => Decision::AllowAlways,
            (NeedKind::Permission, Verdict::Approve { always: false }) => Decision::Allow,
            (NeedKind::Permission, Verdict::Answer(_)) => {
                return Err(Error::usage(format!("{id} asks for a permission"))
                    .hint(format!("run `keeper approve {id}` or `keeper reject {id} <why>`")));
            }
            (NeedKind::Permission | NeedKind::Question, Verdict::Reject(_)) => Decision::Deny(said.clone()),
            (NeedKind::Question, Verdict::Approve { .. } | Verdict::Answer(_)) => Decision::Text(said.clone()),
            (NeedKind::Loop, Verdict::Reject(None)) => {
                let stop =
                    format!("run `keeper session stop {}`, or `keeper approve {id}` to let it go on", self.spec.name);
                return Err(Error::usage(format!("{id} cannot be rejected")).hint(stop));
            }
            (NeedKind::Loop, verdict) => {
                self.end_volleys();
                self.look_again();
                self.effects.from_operator.extend((!matches!(verdict, Verdict::Approve { .. })).then(|| said.clone()));
                self.settled(id, said);
                return Ok(need);
            }
            (NeedKind::Dialog, _) => {
                let attach = format!("run `keeper session attach {}`", self.spec.name);
                return Err(Error::usage(format!("{id} is answered in the session's own terminal")).hint(attach));
            }
            _ => {
                return Err(Error::usage(format!("{id} takes no answer")).hint(need.text));
            }
        };
        self.settled(id, said.clone());
        match request {
            Some(request) => self.drive(|driver, out| driver.command(Command::Answer { request, decision }, out)),
            None => self.effects.from_operator.push(prompts::answer_mail(&need.text, &said)),
        }
        Ok(need)
    }

    fn settled(&mut self, id: &str, answer: String) {
        self.record.needs.retain(|waiting| waiting.need.id != id);
        self.tell(What::Answered { id: id.into(), answer });
    }
}
