//! Playbook.json: reading, composing and checking it.
