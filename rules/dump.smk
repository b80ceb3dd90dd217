BEFORE_DUMPS = ("split_lists", "allocate_ranges", "shuffle", "cache_pipes")


rule dump_archive:
    """Write one training archive, already shuffled."""
    input:
        WIRING.after("egs.{n}", *BEFORE_DUMPS),
    output:
        "egs.{n}.ark",
        "egs.{n}.scp",
        WIRING.receipt("egs.{n}"),
        touch(WIRING.ticket("egs.{n}")),
    log:
        WIRING.log("egs.{n}"),
    wildcard_constraints:
        n=r"\d+",
    retries: RUN.retries
    conda:
        "../envs/workflow.yaml"
    threads: WIRING.threads("egs.{n}")
    resources:
        mem_mb=WIRING.mem_mb("egs.{n}"),
        runtime=WIRING.runtime("egs.{n}"),
        dumps=1,
    params:
        step=WIRING.command("egs.{n}"),
    shell:
        "{params.step} --threads {threads} >{log:q} 2>&1"


rule dump_diagnostics:
    """Write the diagnostic archives, which are too small for a job each."""
    input:
        WIRING.after("diagnostics", *BEFORE_DUMPS),
    output:
        expand("{name}.{kind}", name=WIRING.diagnostics, kind=["ark", "scp"]),
        [WIRING.receipt(name) for name in WIRING.diagnostics],
        touch(WIRING.ticket("diagnostics")),
    log:
        WIRING.log("diagnostics"),
    retries: RUN.retries
    conda:
        "../envs/workflow.yaml"
    threads: WIRING.threads("diagnostics")
    resources:
        mem_mb=WIRING.mem_mb("diagnostics"),
        runtime=WIRING.runtime("diagnostics"),
        dumps=1,
    params:
        step=WIRING.command("diagnostics"),
    shell:
        "{params.step} --threads {threads} >{log:q} 2>&1"
