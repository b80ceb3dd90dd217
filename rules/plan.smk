PLAN = RUN.stage.plan
ARCHIVES = [archive.name for archive in PLAN.archives]
SETS = ["", "train_subset_", "valid_"]
TABLES = [f"{PLAN.data_dir}/{name}" for name in PLAN.table_checksums if name != "label_map"]


rule store_corpus:
    """Store feats.scp, utt2spk and the other tables, as planning has checked and split them."""
    input:
        RUN.real_inputs(TABLES),
    output:
        "plan/corpus.npz",
    log:
        "log/store_corpus.log",
    localrule: True
    run:
        RUN.store("store_corpus", log[0])


rule store_plan:
    """Store the settings, and the chunk length and count of every archive."""
    input:
        "plan/corpus.npz",
    output:
        "plan/plan.json",
    log:
        "log/store_plan.log",
    localrule: True
    run:
        RUN.store("store_plan", log[0])


rule split_lists:
    """Write info/, the utterance lists and, if speakers are held out, heldout/."""
    input:
        "plan/plan.json",
        "plan/corpus.npz",
    output:
        expand("info/{name}", name=["feat_dim", "num_frames", "num_diagnostic_archives"]),
        expand("info/{name}", name=["left_context", "right_context", "frames_per_eg"]),
        multiext("temp/utt2num_frames", ".train", ".train_subset", ".valid"),
        multiext("temp/utt2int", ".train", ".train_subset", ".valid"),
        expand("temp/{name}", name=["utt2num_frames", "utt2int", "spk2int", "speakers_left_out"]),
        expand("temp/{name}_uttlist", name=["train_subset", "valid"]),
        ["temp/utts_removed"] if PLAN.num_removed else [],
        PLAN.heldout_files,
    log:
        "log/split_lists.log",
    localrule: True
    conda:
        "../envs/workflow.yaml"
    resources:
        **RUN.resources("split_lists"),
    shell:
        "egsflow step split-lists >{log:q} 2>&1"


rule allocate_ranges:
    """Draw the chunks of every archive."""
    input:
        "plan/plan.json",
        "plan/corpus.npz",
    output:
        expand("plan/{archive}.chunks.npz", archive=ARCHIVES),
        [archive.ranges for archive in PLAN.archives],  # temp/ranges.1, temp/valid_ranges.1, ...
        [archive.outputs for archive in PLAN.archives],  # temp/outputs.1, ...
        expand("temp/{set}archive_chunk_lengths", set=SETS),
        expand("{set}pdf2num", set=SETS),
    log:
        "log/allocate_ranges.log",
    retries: RUN.retries
    localrule: RUN.is_tiny("allocate_ranges")
    conda:
        "../envs/workflow.yaml"
    threads: RUN.threads("allocate_ranges")
    resources:
        **RUN.resources("allocate_ranges"),
        dumps=1,
    shell:
        "egsflow step allocate-ranges --threads {threads} >{log:q} 2>&1"


rule shuffle:
    """Fix the order of every archive before a feature is read."""
    input:
        "plan/plan.json",
    output:
        expand("plan/{archive}.order.npz", archive=ARCHIVES),
    log:
        "log/shuffle.log",
    localrule: True
    conda:
        "../envs/workflow.yaml"
    threads: RUN.threads("shuffle")
    resources:
        **RUN.resources("shuffle"),
    shell:
        "egsflow step shuffle --threads {threads} >{log:q} 2>&1"


rule cache_pipes:
    """Run each pipe of feats.scp once, into plan/pipes/, and list the results."""
    input:
        "plan/plan.json",
        "plan/corpus.npz",
    output:
        "plan/pipes.json",
    log:
        "log/cache_pipes.log",
    retries: RUN.retries
    localrule: RUN.is_tiny("cache_pipes")
    conda:
        "../envs/workflow.yaml"
    threads: RUN.threads("cache_pipes")
    resources:
        **RUN.resources("cache_pipes"),
        dumps=1,
    shell:
        "egsflow step cache-pipes --threads {threads} >{log:q} 2>&1"
