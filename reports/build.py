from reports.files import write_whole


def write_report(run, folder):
    write_whole(folder / "results.json", run.model_dump_json())
