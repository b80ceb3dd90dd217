PLAN = RUN.stage.plan


include: "plan.smk"
include: "dump.smk"
include: "finish.smk"
