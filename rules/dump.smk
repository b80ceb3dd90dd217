# A chunks file says where each of its utterances' features are, so a dump reads no table.
PIPES = ["plan/pipes.json"] if PLAN.num_pipes else []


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
        """Write one archive of the training subset or of validation, and its scp."""
        input:
            RUN.inputs(
                "dump_diagnostics", "plan/{archive}.chunks.npz", "plan/{archive}.order.npz", *PIPES
            ),
        output:
            RUN.outputs("dump_diagnostics", wildcard="archive"),
        log:
            f"{DIR}log/{{archive}}.log",
        wildcard_constraints:
            archive=r"\w+_egs\.\d+",
        retries: RUN.retries
        conda:
            "../envs/workflow.yaml"
        threads: RUN.threads("dump_diagnostics")
        resources:
            **RUN.resources("dump_diagnostics"),
            dumps=1,
        shell:
            "egsflow step dump-diagnostics {wildcards.archive} --threads {threads} >{log:q} 2>&1"
