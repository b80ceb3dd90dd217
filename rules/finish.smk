rule draw_report:
    """Draw the plots of report.html, beside the dumps."""
    input:
        WIRING.after("draw_report", "split_lists", "allocate_ranges"),
    output:
        WIRING.receipt("draw_report"),
        touch(WIRING.ticket("draw_report")),
    log:
        WIRING.log("draw_report"),
    localrule: True
    conda:
        "../envs/workflow.yaml"
    threads: WIRING.threads("draw_report")
    resources:
        mem_mb=WIRING.mem_mb("draw_report"),
        runtime=WIRING.runtime("draw_report"),
    params:
        step=WIRING.command("draw_report"),
    shell:
        "{params.step} --threads {threads} >{log:q} 2>&1"


rule merge_scp:
    """Write the report, the manifest, the merged scp files and, last, info/num_archives."""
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
