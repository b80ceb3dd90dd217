# Another workflow can import this file as a module, with `audio` and `data` in its config.
import sys

if "RUN" not in globals():
    sys.path.insert(0, f"{workflow.current_basedir}/../workflow_scripts")

    from egsflow.workflow.snakefile.session import imported_session

    # Snakemake 9.10 defines no `config` for a module that is given none.
    RUN = imported_session(globals().get("config", {}), "features").rules

    include: "begin.smk"


INDEXES = [shard.index for shard in RUN.stage.plan.shards]


rule store_shards:
    """Store the audio of each shard and the sounds, as planning listed them, in plan/."""
    input:
        RUN.inputs("store_shards", sources=RUN.stage.plan.input_files),
    output:
        RUN.outputs("store_shards"),
    log:
        f"{DIR}log/store_shards.log",
    localrule: True
    conda:
        "../envs/workflow.yaml"
    params:
        dir=DIR or "./",
    shell:
        "egsflow step store-shards --dir={params.dir:q} >{log:q} 2>&1"


rule compute_shard:
    """Write a shard's ark and index. Each file is decoded once, for its copies too."""
    input:
        RUN.inputs("compute_shard", "plan/sounds.npz", "plan/{shard}.npz"),
    output:
        RUN.outputs("compute_shard", wildcard="shard"),
    log:
        f"{DIR}log/{{shard}}.log",
    wildcard_constraints:
        shard="[0-9a-f]+",
    retries: RUN.retries
    conda:
        "../envs/workflow.yaml"
    threads: RUN.threads("compute_shard")
    resources:
        **RUN.resources("compute_shard"),
        dumps=1,
    params:
        dir=DIR or "./",
    shell:
        "egsflow step compute-shard {wildcards.shard} --dir={params.dir:q} --threads {threads} "
        ">{log:q} 2>&1"


if RUN.has("write_wavs"):

    rule write_wavs:
        """Make a few of the copies again, in listen/."""
        input:
            RUN.inputs("write_wavs", "plan/sounds.npz", *INDEXES),
        output:
            RUN.outputs("write_wavs"),
        log:
            f"{DIR}log/write_wavs.log",
        localrule: True
        conda:
            "../envs/workflow.yaml"
        resources:
            **RUN.resources("write_wavs"),
        params:
            dir=DIR or "./",
        shell:
            "egsflow step write-wavs --dir={params.dir:q} >{log:q} 2>&1"


rule write_tables:
    """Write utt2spk and the other tables, the manifest and, last, feats.scp."""
    input:
        RUN.all_other_outputs,
    output:
        RUN.outputs("write_tables"),
    log:
        f"{DIR}log/write_tables.log",
    localrule: True
    conda:
        "../envs/workflow.yaml"
    resources:
        **RUN.resources("write_tables"),
    params:
        dir=DIR or "./",
    shell:
        "egsflow step write-tables --dir={params.dir:q} >{log:q} 2>&1"
