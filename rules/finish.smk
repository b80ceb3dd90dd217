DUMPED = [] if PLAN.settings.virtual else ARCHIVES
READY = ["train_diagnostic.scp", "combine.scp", "valid_diagnostic.scp", "info/num_archives"]


rule draw_report:
    """Draw the plots of report.html, beside the dumps."""
    input:
        rules.split_lists.output,
        rules.allocate_ranges.output,
    output:
        ".egsflow/report.json",
    log:
        "log/draw_report.log",
    localrule: True
    conda:
        "../envs/workflow.yaml"
    threads: RUN.threads("draw_report")
    resources:
        **RUN.resources("draw_report"),
    shell:
        "egsflow step draw-report >{log:q} 2>&1"


rule merge_scp:
    """Write the report, the manifest, the merged scp files and, last, info/num_archives."""
    input:
        expand("{archive}.{kind}", archive=DUMPED, kind=["ark", "scp"]),
        rules.split_lists.output,
        rules.allocate_ranges.output,
        rules.shuffle.output,
        ["plan/plan.json", "plan/corpus.npz", ".egsflow/report.json", *PIPES],
    output:
        "report.html",
        "manifest.json",
        READY if DUMPED else [],
    log:
        "log/merge_scp.log",
    localrule: True
    conda:
        "../envs/workflow.yaml"
    resources:
        **RUN.resources("merge_scp"),
    shell:
        "egsflow step merge-scp >{log:q} 2>&1"
