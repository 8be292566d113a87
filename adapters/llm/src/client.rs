//! Asking until there is a reply: retries, and finding out what the server takes.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::http::Http;
use crate::reply::Reply;
use crate::retry::Miss;
use crate::schema::WRAPPER;
use crate::{Answer, Api, Endpoint, Error, Form, Question, Usage, anthropic, openai};

/// The tokens in which a local model must show that it can call a tool. One that cannot may chat until its context is full.
const TRIAL: u32 = 256;

pub struct Client {
    endpoint: Endpoint,
    http: Http,
    habits: Mutex<Habits>,
}

/// What has been learnt of the server.
#[derive(Clone, Copy)]
struct Habits {
    form: Form,
    /// An index into [`openai::LIMITS`]; past its end, no limit is sent.
    limit: usize,
    /// A reply has had a real tool call in it.
    calls_tools: bool,
}

impl Client {
    /// Sends nothing yet.
    pub fn new(endpoint: Endpoint) -> Result<Self, Error> {
        let habits = Mutex::new(Habits { form: endpoint.form, limit: 0, calls_tools: false });
        Ok(Self { http: Http::new(&endpoint)?, endpoint, habits })
    }

    /// Asks for one decision. `notice` hears of each retry and each change of form. Drop the future to cancel it.
    pub async fn ask(&self, question: &Question<'_>, notice: &(dyn Fn(&str) + Sync)) -> Result<Answer, Error> {
        let (mut retries, mut trial) = (0, Usage::default());
        loop {
            let habits = *self.habits();
            let miss = match self.post(question, habits).await {
                Ok(reply) => {
                    let was_cut_short = reply.cut_off && self.is_on_trial(habits);
                    let answer = self.take(reply, habits.form, notice);
                    if !was_cut_short {
                        return Ok(Answer { usage: answer.usage.plus(trial), ..answer });
                    }
                    // That has ended the trial, one way or the other.
                    trial = answer.usage;
                    continue;
                }
                Err(miss) => miss,
            };
            if let Some((plainer, change)) = self.plainer(habits, &miss) {
                notice(&format!("{}; {change}", miss.message));
                *self.habits() = plainer;
                continue;
            }
            let Some(pause) = miss.pause(retries, fastrand::f64()).filter(|_| retries < self.endpoint.retries) else {
                return Err(Error { kind: miss.kind(), message: miss.message });
            };
            notice(&format!("{}; trying again in {:.1} s", miss.message, pause.as_secs_f64()));
            tokio::time::sleep(pause).await;
            retries += 1;
        }
    }

    async fn post(&self, question: &Question<'_>, habits: Habits) -> Result<Reply, Miss> {
        let form = habits.form;
        let how = match form {
            Form::Tools => "Reply by calling exactly one tool.",
            Form::Schema | Form::Text => {
                r#"Reply with one JSON object and nothing else: {"action": "<name>", "<argument>": <value>}."#
            }
        };
        let mut system = format!("{}\n\n{how}", question.system);
        if form == Form::Schema && openai::is_strict(&self.endpoint) {
            system += &format!(r#" Make it the value of "{WRAPPER}", with null for an argument that you leave out."#);
        }
        let (body, read): (_, fn(&_) -> _) = match self.endpoint.api {
            Api::OpenAi => {
                let tokens = self.endpoint.max_tokens.min(if self.is_on_trial(habits) { TRIAL } else { u32::MAX });
                let limit = openai::LIMITS.get(habits.limit).map(|&name| (name, tokens));
                (openai::body(&self.endpoint, question, &system, form, limit), openai::read)
            }
            Api::Anthropic => (anthropic::body(&self.endpoint, question, &system, form), anthropic::read),
        };
        let body = body.to_string();
        let sent = body.len();
        Ok(self.http.post(body, read).await?.metered(sent))
    }

    /// A server that needs no key is taken for a local one, where a schema serves as well as tools do.
    fn is_on_trial(&self, habits: Habits) -> bool {
        self.endpoint.api == Api::OpenAi
            && self.endpoint.key.is_none()
            && habits.form == Form::Tools
            && !habits.calls_tools
    }

    /// llama.cpp takes tools also for a model that has no notion of them, which then only chats. A schema binds it.
    fn take(&self, reply: Reply, form: Form, notice: &(dyn Fn(&str) + Sync)) -> Answer {
        let mut habits = self.habits();
        habits.calls_tools |= reply.call.is_some();
        let answer = reply.answer();
        if form == Form::Tools && self.endpoint.api == Api::OpenAi && answer.choice.is_err() && !habits.calls_tools {
            habits.form = Form::Schema;
            notice("the model has called no tool; asking with a schema from now on");
        }
        answer
    }

    /// What to leave out after this refusal. Each change goes down a short list, so asking ends.
    fn plainer(&self, habits: Habits, miss: &Miss) -> Option<(Habits, &'static str)> {
        let limit = openai::LIMITS.get(habits.limit).filter(|_| self.endpoint.api == Api::OpenAi);
        if limit.is_some_and(|name| miss.objects_to(&[name])) {
            return Some((Habits { limit: habits.limit + 1, ..habits }, "asking without that parameter"));
        }
        match habits.form {
            Form::Tools if !habits.calls_tools && miss.objects_to(&["tool", "function"]) => {
                Some((Habits { form: Form::Schema, ..habits }, "asking with a schema from now on"))
            }
            Form::Schema if miss.objects_to(&["schema", "format", "grammar", "output_config"]) => {
                Some((Habits { form: Form::Text, ..habits }, "asking for plain JSON from now on"))
            }
            Form::Tools | Form::Schema | Form::Text => None,
        }
    }

    fn habits(&self) -> MutexGuard<'_, Habits> {
        self.habits.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
