"""A classifier's export that is not as it was written."""


def test_a_flipped_bit_in_any_file_is_refused_by_name(mask, models, tmp_path):
    source, output = tmp_path / "run", tmp_path / "export"
    mask.fit(source, models["bert"], "--model.regime=fine-tuning")
    mask("export", source, "--output", output, "--format=onnx")
    assert list(output.glob("*.onnx"))
    for file in sorted(output.iterdir()):
        content = bytearray(intact := file.read_bytes())
        content[len(content) // 2] ^= 1
        file.write_bytes(content)
        assert file.name in mask.refuses("classify", __file__, "--model", output)
        file.write_bytes(intact)
    mask("classify", __file__, "--model", output)
