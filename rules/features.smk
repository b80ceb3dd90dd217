# Another workflow can import this file as a module, with `audio` and `data` in its config.
import sys

if "RUN" not in globals():
    sys.path.insert(0, f"{workflow.current_basedir}/../workflow_scripts")

    from egsflow.workflow.for_rules import RunForRules

    RUN = RunForRules(workflow, config)

DATA = RUN.prefix  # The data directory; empty if Snakemake works inside it.
SHARDS = [shard.name for shard in RUN.stage.plan.shards]
SHARD_FILES = ["ark", "index.npz"] + ([] if RUN.stage.settings.remove_silence else ["vad.ark"])
WAVS = [DATA + name for name in RUN.stage.plan.listening_files]


rule store_shards:
    """Store the recordings of each shard and the sounds for copies, as planning listed them."""
    input:
        RUN.real_inputs(RUN.stage.plan.input_files),
    output:
        f"{DATA}plan/shards.json",
        f"{DATA}plan/sounds.npz",
        [f"{DATA}plan/{shard}.npz" for shard in SHARDS],
    log:
        f"{DATA}log/store_shards.log",
    localrule: True
    run:
        RUN.store("store_shards", log[0])


rule compute_shard:
    """Decode a shard's recordings once, for their copies, features, VAD and CMN."""
    input:
        f"{DATA}plan/shards.json",
        f"{DATA}plan/sounds.npz",
        f"{DATA}plan/{{shard}}.npz",
    output:
        [f"{DATA}shards/{{shard}}.{suffix}" for suffix in SHARD_FILES],
    log:
        f"{DATA}log/{{shard}}.log",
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
        dir=DATA or ".",
    shell:
        "egsflow step compute-shard {wildcards.shard} --dir={params.dir:q} --threads {threads} "
        ">{log:q} 2>&1"


if WAVS:

    rule write_wavs:
        """Make a few of the copies again, to listen to."""
        input:
            f"{DATA}plan/sounds.npz",
            [f"{DATA}shards/{shard}.index.npz" for shard in SHARDS],
        output:
            WAVS,
        log:
            f"{DATA}log/write_wavs.log",
        localrule: True
        conda:
            "../envs/workflow.yaml"
        resources:
            **RUN.resources("write_wavs"),
        params:
            dir=DATA or ".",
        shell:
            "egsflow step write-wavs --dir={params.dir:q} >{log:q} 2>&1"


rule write_tables:
    """Write utt2spk and the other tables, the manifest and, last, feats.scp."""
    input:
        [f"{DATA}plan/{shard}.npz" for shard in SHARDS],
        [f"{DATA}shards/{shard}.{suffix}" for shard in SHARDS for suffix in SHARD_FILES],
        WAVS,
    output:
        f"{DATA}manifest.json",
        [DATA + table for table in RUN.stage.plan.tables],
    log:
        f"{DATA}log/write_tables.log",
    localrule: True
    conda:
        "../envs/workflow.yaml"
    resources:
        **RUN.resources("write_tables"),
    params:
        dir=DATA or ".",
    shell:
        "egsflow step write-tables --dir={params.dir:q} >{log:q} 2>&1"
