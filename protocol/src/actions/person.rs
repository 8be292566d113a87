//! The inbox: asking a person, and a person's answers.

super::requests! {
    pub struct Inbox {}

    /// Grants a permission, or says yes to a question.
    pub struct Approve {
        pub id: String,
        pub hive: Option<String>,
        /// Do not ask again for the like while this program runs.
        pub always: bool,
    }

    pub struct Reject {
        pub id: String,
        pub hive: Option<String>,
        pub why: Option<String>,
    }

    pub struct Answer {
        pub id: String,
        pub hive: Option<String>,
        pub text: String,
    }

    /// Ask a person what you cannot decide. Then end your turn: the answer comes as mail.
    pub struct Question {
        pub text: String,
    }
}
