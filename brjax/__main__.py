from brjax.cli.main import app

app(prog_name="brjax")
