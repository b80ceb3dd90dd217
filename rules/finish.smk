rule draw_report:
    """Draw the plots of report.html, beside the dumps."""
    input:
        RUN.inputs("draw_report", "plan/corpus.npz", "pdf2num", "temp/speakers_left_out"),
    output:
        RUN.outputs("draw_report"),
    log:
        f"{DIR}log/draw_report.log",
    localrule: True
    conda:
        "../envs/workflow.yaml"
    threads: RUN.threads("draw_report")
    resources:
        **RUN.resources("draw_report"),
    shell:
        "egsflow step draw-report >{log:q} 2>&1"


rule merge_scp:
    """Write report.html, the manifest, the merged scp files and, last, info/num_archives."""
    input:
        RUN.all_other_outputs,
    output:
        RUN.outputs("merge_scp"),
    log:
        f"{DIR}log/merge_scp.log",
    localrule: True
    conda:
        "../envs/workflow.yaml"
    resources:
        **RUN.resources("merge_scp"),
    shell:
        "egsflow step merge-scp >{log:q} 2>&1"
