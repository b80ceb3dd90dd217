# Audio in, a packed directory out: begin -> store_shards -> pack_shard -> write_tables


rule store_shards:
    """Store the audio of each shard, as planning listed it, in plan/."""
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


rule pack_shard:
    """Write a shard's tar and index. Each file is decoded once, for all its segments."""
    input:
        RUN.inputs("pack_shard", "plan/{shard}.npz"),
    output:
        RUN.outputs("pack_shard", wildcard="shard"),
    log:
        f"{DIR}log/{{shard}}.log",
    wildcard_constraints:
        shard="[0-9a-f]+",
    retries: RUN.retries
    conda:
        "../envs/workflow.yaml"
    threads: RUN.threads("pack_shard")
    resources:
        **RUN.resources("pack_shard"),
        dumps=1,
    params:
        dir=DIR or "./",
    shell:
        "egsflow step pack-shard {wildcards.shard} --dir={params.dir:q} --threads {threads} "
        ">{log:q} 2>&1"


rule write_tables:
    """Write utt2spk and the other tables, the index, the manifest and, last, wav.scp."""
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
