rule split_lists:
    """Write info/ and the utterance lists in temp/."""
    output:
        WIRING.receipt("split_lists"),
        touch(WIRING.ticket("split_lists")),
    log:
        WIRING.log("split_lists"),
    localrule: True
    conda:
        "../envs/workflow.yaml"
    threads: WIRING.threads("split_lists")
    resources:
        mem_mb=WIRING.mem_mb("split_lists"),
        runtime=WIRING.runtime("split_lists"),
    params:
        step=WIRING.command("split_lists"),
    shell:
        "{params.step} --threads {threads} >{log:q} 2>&1"


rule allocate_ranges:
    """Draw the chunks of every archive: temp/ranges.N, pdf2num and plan/*.chunks.npz."""
    output:
        WIRING.receipt("allocate_ranges"),
        touch(WIRING.ticket("allocate_ranges")),
    log:
        WIRING.log("allocate_ranges"),
    retries: RUN.retries
    localrule: WIRING.is_local("allocate_ranges")
    conda:
        "../envs/workflow.yaml"
    threads: WIRING.threads("allocate_ranges")
    resources:
        mem_mb=WIRING.mem_mb("allocate_ranges"),
        runtime=WIRING.runtime("allocate_ranges"),
    params:
        step=WIRING.command("allocate_ranges"),
    shell:
        "{params.step} --threads {threads} >{log:q} 2>&1"


rule shuffle:
    """Fix the order of every archive before a feature is read: plan/*.order.npz."""
    output:
        WIRING.receipt("shuffle"),
        touch(WIRING.ticket("shuffle")),
    log:
        WIRING.log("shuffle"),
    localrule: True
    conda:
        "../envs/workflow.yaml"
    threads: WIRING.threads("shuffle")
    resources:
        mem_mb=WIRING.mem_mb("shuffle"),
        runtime=WIRING.runtime("shuffle"),
    params:
        step=WIRING.command("shuffle"),
    shell:
        "{params.step} --threads {threads} >{log:q} 2>&1"


rule cache_pipes:
    """Run each pipe of feats.scp once, into plan/pipes/."""
    output:
        WIRING.receipt("cache_pipes"),
        touch(WIRING.ticket("cache_pipes")),
    log:
        WIRING.log("cache_pipes"),
    retries: RUN.retries
    localrule: WIRING.is_local("cache_pipes")
    conda:
        "../envs/workflow.yaml"
    threads: WIRING.threads("cache_pipes")
    resources:
        mem_mb=WIRING.mem_mb("cache_pipes"),
        runtime=WIRING.runtime("cache_pipes"),
    params:
        step=WIRING.command("cache_pipes"),
    shell:
        "{params.step} --threads {threads} >{log:q} 2>&1"
