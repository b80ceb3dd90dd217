# What every stage shares. A step's outputs are declared once, in workflow/<stage>/steps.py.
DIR = RUN.prefix  # The directory that is being made; empty if Snakemake works inside it.


# A job on a cluster node parses the Snakefile again, and finds its run by these.
envvars:
    "EGSFLOW_RUN",
    "EGSFLOW_STAGE",


rule begin:
    """Take the lock, and clear away what is outdated."""
    input:
        RUN.trigger,
    output:
        touch(RUN.begun),
    log:
        f"{DIR}log/begin.log",
    localrule: True
    conda:
        "../envs/workflow.yaml"
    params:
        dir=DIR or "./",
    shell:
        "egsflow step begin --dir={params.dir:q} >{log:q} 2>&1"
