//! What the operator has set and allowed for one repository. It is kept in the home, out of any agent's reach.
