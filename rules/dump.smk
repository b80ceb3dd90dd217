# A chunks file says where each of its utterances' features are, so a dump reads no table.
PIPES = ["plan/pipes.json"] if PLAN.num_pipes else []
DIAGNOSTICS = [name for name in ARCHIVES if not name.startswith("egs.")]


rule dump_archive:
    """Write one training archive, already shuffled."""
    input:
        PIPES,
        chunks="plan/egs.{n}.chunks.npz",
        order="plan/egs.{n}.order.npz",
    output:
        ark="egs.{n}.ark",
        scp="egs.{n}.scp",
    log:
        "log/egs.{n}.log",
    retries: RUN.retries
    conda:
        "../envs/workflow.yaml"
    threads: RUN.threads("dump_archive")
    resources:
        **RUN.resources("dump_archive"),
        dumps=1,
    shell:
        "egsflow step dump-archive {wildcards.n} --threads {threads} >{log:q} 2>&1"


rule dump_diagnostics:
    """Write the diagnostic archives, which are too small for a job each."""
    input:
        expand("plan/{archive}.{part}.npz", archive=DIAGNOSTICS, part=["chunks", "order"]),
        PIPES,
    output:
        expand("{archive}.{kind}", archive=DIAGNOSTICS, kind=["ark", "scp"]),
    log:
        "log/diagnostics.log",
    retries: RUN.retries
    conda:
        "../envs/workflow.yaml"
    threads: RUN.threads("dump_diagnostics")
    resources:
        **RUN.resources("dump_diagnostics"),
        dumps=1,
    shell:
        "egsflow step dump-diagnostics --threads {threads} >{log:q} 2>&1"
