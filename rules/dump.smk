# A chunks file says where each of its utterances' features are, so a dump reads no table.
PIPES = ["plan/pipes.json"] if PLAN.num_pipes else []
DIAGNOSTIC_PLANS = [
    f"plan/{task.name}.{part}.npz"
    for task in RUN.stage.jobs.get(("dump_diagnostics",), [])
    for part in ("chunks", "order")
]


if RUN.has("dump_archive"):

    rule dump_archive:
        """Write one training archive, egs.N.ark and egs.N.scp, already shuffled."""
        input:
            RUN.inputs("dump_archive", "plan/egs.{n}.chunks.npz", "plan/egs.{n}.order.npz", *PIPES),
        output:
            RUN.outputs("dump_archive", wildcard="n"),
        log:
            f"{DIR}log/egs.{{n}}.log",
        wildcard_constraints:
            n=r"\d+",
        retries: RUN.retries
        conda:
            "../envs/workflow.yaml"
        threads: RUN.threads("dump_archive")
        resources:
            **RUN.resources("dump_archive"),
            dumps=1,
        shell:
            "egsflow step dump-archive {wildcards.n} --threads {threads} >{log:q} 2>&1"


if RUN.has("dump_diagnostics"):

    rule dump_diagnostics:
        """Write the archives of the training subset and of validation, and their scps."""
        input:
            RUN.inputs("dump_diagnostics", *DIAGNOSTIC_PLANS, *PIPES),
        output:
            RUN.outputs("dump_diagnostics"),
        log:
            f"{DIR}log/diagnostics.log",
        retries: RUN.retries
        conda:
            "../envs/workflow.yaml"
        threads: RUN.threads("dump_diagnostics")
        resources:
            **RUN.resources("dump_diagnostics"),
            dumps=1,
        shell:
            "egsflow step dump-diagnostics --threads {threads} >{log:q} 2>&1"
