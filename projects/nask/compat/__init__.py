"""Patches that let MMOCR 1.0 run on current Python, NumPy and torch. Each changes only what would fail."""

from nask.compat import requirements


def apply_patches() -> None:
    """Check the requirements, then apply every patch that this environment needs."""
    requirements.check_requirements()  # before the imports that would fail less clearly
    from nask.compat import (
        checkpoints,
        cpu_amp,
        cpu_ranks,
        mmcv_ops,
        no_workers,
        numpy_names,
        package_paths,
        python_names,
    )

    python_names.restore_find_loader()
    numpy_names.restore_removed_aliases()
    mmcv_ops.stub_missing_operators()
    checkpoints.allow_mmengine_checkpoints()
    checkpoints.register_loaders()
    package_paths.patch_package_lookup()
    cpu_amp.register_amp_wrapper()
    cpu_ranks.enable_cpu_distributed()
    no_workers.allow_zero_workers()
    from nask.compat import textsnake  # it imports MMOCR's models, which need the patches above

    textsnake.register_module_loss()
