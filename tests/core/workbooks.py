"""The least that Excel accepts as a workbook."""

import io
import zipfile

SCHEMAS = "http://schemas.openxmlformats.org"
RELATIONS = f"{SCHEMAS}/officeDocument/2006/relationships"
MAIN = f'xmlns="{SCHEMAS}/spreadsheetml/2006/main"'


def workbook(sheets):
    """The bytes of an .xlsx file, from each sheet's name and rows."""
    numbers = range(1, len(sheets) + 1)
    names = "".join(f'<sheet name="{name}" sheetId="{n}" r:id="r{n}"/>' for n, name in enumerate(sheets, 1))
    parts = {
        "_rels/.rels": links("officeDocument", ["xl/workbook.xml"]),
        "xl/_rels/workbook.xml.rels": links("worksheet", [f"worksheets/{n}.xml" for n in numbers]),
        "xl/workbook.xml": f'<workbook {MAIN} xmlns:r="{RELATIONS}"><sheets>{names}</sheets></workbook>',
    }
    for n, rows in enumerate(sheets.values(), 1):
        cells = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
        parts[f"xl/worksheets/{n}.xml"] = f"<worksheet {MAIN}><sheetData>{cells}</sheetData></worksheet>"
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return file.getvalue()


def cell(value):
    return (
        f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        if isinstance(value, str)
        else f"<c><v>{value}</v></c>"
    )


def links(kind, targets):
    each = (
        f'<Relationship Id="r{n}" Type="{RELATIONS}/{kind}" Target="{to}"/>'
        for n, to in enumerate(targets, 1)
    )
    return f'<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{"".join(each)}</Relationships>'
