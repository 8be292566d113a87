//! The router's decisions. A reply is its record, which the router's own crate describes.

super::requests! {
    /// What a role would get now, with the hive's evidence. The reply is null if no hive is named or around the caller.
    pub struct ModelsPick {
        pub hive: Option<String>,
        pub role: String,
        pub item: Option<String>,
    }

    /// The decision by which a session got its model.
    pub struct ModelsWhy {
        pub session: String,
    }
}
