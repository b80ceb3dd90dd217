rule store_corpus:
    """Store the tables, as planning has checked and split them, in plan/corpus.npz."""
    input:
        RUN.inputs("store_corpus", sources=RUN.stage.tables),
    output:
        RUN.outputs("store_corpus"),
    log:
        f"{DIR}log/store_corpus.log",
    localrule: True
    conda:
        "../envs/workflow.yaml"
    shell:
        "egsflow step store-corpus >{log:q} 2>&1"


rule store_plan:
    """Store the settings, and each archive's chunk length and count, in plan/plan.json."""
    input:
        RUN.inputs("store_plan", "plan/corpus.npz"),
    output:
        RUN.outputs("store_plan"),
    log:
        f"{DIR}log/store_plan.log",
    localrule: True
    conda:
        "../envs/workflow.yaml"
    shell:
        "egsflow step store-plan >{log:q} 2>&1"


rule split_lists:
    """Write info/, the lists in temp/ and, if speakers are held out, heldout/."""
    input:
        RUN.inputs("split_lists", "plan/corpus.npz"),
    output:
        RUN.outputs("split_lists"),
    log:
        f"{DIR}log/split_lists.log",
    localrule: True
    conda:
        "../envs/workflow.yaml"
    threads: RUN.threads("split_lists")
    resources:
        **RUN.resources("split_lists"),
    shell:
        "egsflow step split-lists >{log:q} 2>&1"


rule allocate_ranges:
    """Draw the chunks of every archive: temp/ranges.N, plan/*.chunks.npz and pdf2num."""
    input:
        RUN.inputs("allocate_ranges", "plan/corpus.npz"),
    output:
        RUN.outputs("allocate_ranges"),
    log:
        f"{DIR}log/allocate_ranges.log",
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
    """Fix the order of every archive, in plan/*.order.npz, before a feature is read."""
    input:
        RUN.inputs("shuffle"),
    output:
        RUN.outputs("shuffle"),
    log:
        f"{DIR}log/shuffle.log",
    localrule: True
    conda:
        "../envs/workflow.yaml"
    threads: RUN.threads("shuffle")
    resources:
        **RUN.resources("shuffle"),
    shell:
        "egsflow step shuffle --threads {threads} >{log:q} 2>&1"


if RUN.has("cache_pipes"):

    rule cache_pipes:
        """Run each pipe of feats.scp once, into plan/pipes/, and list them in plan/pipes.json."""
        input:
            RUN.inputs("cache_pipes", "plan/corpus.npz"),
        output:
            RUN.outputs("cache_pipes"),
        log:
            f"{DIR}log/cache_pipes.log",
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
