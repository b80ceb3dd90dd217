"""make-feats. `planning` makes the plan, and `pipeline` lists the steps that each wav takes."""
