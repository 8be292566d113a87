//! The guards, actions, events and commands that there are, with their arguments.

use super::*;

pub(crate) const DELIVERY_EVENTS: [&str; 3] =
    ["delivery.integrated", "delivery.integration-failed", "delivery.rework-started"];
pub(crate) const VIA: [&str; 8] = [
    "accept_cr",
    "reject_cr",
    "integrate",
    "integrate_external",
    "restore_done",
    "landed_rework",
    "invalidate",
    "converge",
];

static VERDICT: [Key; 2] =
    [must("is", Words(&["accepted", "changes_requested", "stop_the_line", "rejected"]), ""), may("detail", KEY, "")];

static FIELD_TEST: [Key; 7] = [
    must("name", FIELD, ""),
    may("is", Data, ""),
    may("in", List(&Data), ""),
    may("lt", Data, ""),
    may("lte", Data, ""),
    may("gt", Data, ""),
    may("gte", Data, ""),
];

static APPLIES_TO: Shape = Object(&[
    may("actor", Words(&["run", "human", "any"]), ""),
    may("except_capability", List(&CAPABILITY), ""),
    may("own_element", Boolean, ""),
    may("role_ends_in", WORD, ""),
]);

pub(super) static GUARD: Shape = Hook {
    tag: "guard",
    shared: &[may("applies_to", APPLIES_TO, "Outside this scope the guard is skipped.")],
    hooks: &[
        ("description", &[]),
        ("estimate", &[may("grandfather_legacy", Boolean, "")]),
        (
            "estimates.present",
            &[
                may("scope", Words(&["self", "parent", "children", "members", "parent-members"]), ""),
                may("dimensions", List(&KEY), ""),
            ],
        ),
        ("assignee", &[may("manual_only", Boolean, "")]),
        ("blockers.clear", &[]),
        ("children.terminal", &[may("types", List(&NAMED), "")]),
        ("children.in", &[must("states", List(&WORD), ""), may("types", List(&NAMED), "")]),
        ("children.any-in", &[must("states", List(&WORD), "")]),
        ("members.terminal-or-carried", &[]),
        ("checklist.complete", &[]),
        ("outcome.present", &[]),
        ("fields.present", &[must("fields", List(&FIELD), "")]),
        ("field", &FIELD_TEST),
        ("approvals", &[must("role", NAMED, ""), may("min", COUNT, "")]),
        ("verdict", &VERDICT),
        ("capacity", &[must("dimension", KEY, ""), may("scope", Words(&["self", "parent"]), "")]),
        ("process.result", &[must("in", List(&WORD), "")]),
        ("delivery.cr-published", &[]),
        ("delivery.review-ready", &[]),
        ("delivery.cr-accepted", &[]),
        ("delivery.cr-absent", &[]),
        ("delivery.commit-acknowledged", &[]),
        ("delivery.checks-passed", &[must("set", KEY, "")]),
        ("delivery.integration-evidence", &[must("set", KEY, "")]),
        ("delivery.external-integration-evidence", &[]),
        ("delivery.restore-authorized", &[]),
        ("delivery.rollback-authorized", &[]),
    ],
};

pub(super) static ACTION: Shape = Hook {
    tag: "action",
    shared: &[],
    hooks: &[
        ("spawn.owner", &[]),
        ("assign", &[may("role", NAMED, "")]),
        (
            "create",
            &[
                must("type", NAMED, ""),
                may("title", DataText, ""),
                may("per", FIELD, "A list field: one item is made for each value, which `$item` stands for."),
                may("fields", VALUES, ""),
                may("parent", NAMED, "The type of the ancestor to put it under."),
            ],
        ),
        (
            "handoff",
            &[
                must("to", NAMED, ""),
                must("create", NAMED, ""),
                may("link_field", FIELD, ""),
                may("from_outcome", KEY, ""),
            ],
        ),
        ("escalate", &[may("message", DataText, "")]),
        ("notify", &[may("message", DataText, "")]),
        ("record.verdict", &VERDICT),
        ("compute.velocity", &[must("dimension", KEY, "")]),
        ("delivery.integrate", &[must("checks", KEY, "")]),
        ("delivery.close-checkpointed-siblings", &[]),
    ],
};
