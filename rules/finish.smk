rule merge_scp:
    """Write the manifest, the merged scp files and, last, info/num_archives."""
    input:
        WIRING.everything(last=False),
    output:
        WIRING.final_files,
        WIRING.receipt("merge_scp"),
        touch(WIRING.ticket("merge_scp")),
    log:
        WIRING.log("merge_scp"),
    localrule: True
    conda:
        "../envs/workflow.yaml"
    threads: WIRING.threads("merge_scp")
    resources:
        mem_mb=WIRING.mem_mb("merge_scp"),
        runtime=WIRING.runtime("merge_scp"),
    params:
        step=WIRING.command("merge_scp"),
    shell:
        "{params.step} --threads {threads} >{log:q} 2>&1"
