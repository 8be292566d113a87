//! A hive's actors: its board's keeper and its dispatcher.
