use super::Bundled;
pub(super) static TEMPLATES: &[Bundled] = &[];
pub(super) static SKILLS: &[(&str, &[(&str, &str)])] = &[];
