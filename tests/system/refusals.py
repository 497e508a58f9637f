"""What every command owes to someone who has made a mistake."""


def refusal(installation, *arguments, **options):
    """Run a command that must fail with one line and no other output, and return that line."""
    done = installation.attempt(*arguments, **options)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1), done.stdout + done.stderr
    assert done.stderr.startswith("sayso: "), done.stderr
    return done.stderr
