"""Runs a module again without its ancestors, as activation checkpointing does."""


def recompute(module, *arguments):
    return module(*arguments)
