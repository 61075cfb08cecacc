// Bundles src into dist, which is committed and embedded in the binary.
//   --check  changes nothing, and fails if dist differs from what src gives
//   --tests  compiles the tests instead
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { build } from "esbuild";

async function bundle() {
  const { outputFiles } = await build({
    entryPoints: { app: "src/main.tsx", style: "src/styles/index.css" },
    bundle: true,
    minify: true,
    format: "esm",
    target: ["chrome123", "firefox120", "safari17.5"],
    outdir: "dist",
    write: false,
  });
  const licences = ["preact", "uplot"].map((name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, "utf8")}`);
  return new Map([
    ...outputFiles.map((file) => [basename(file.path), file.text]),
    ...["index.html", "icon.svg"].map((name) => [name, readFileSync(`src/${name}`, "utf8")]),
    ["licenses.txt", licences.join("\n\n")],
  ]);
}

if (process.argv.includes("--tests")) {
  await build({
    entryPoints: ["test/ui.test.ts"],
    bundle: true,
    platform: "node",
    format: "esm",
    packages: "external",
    outfile: "node_modules/.cache/ui.test.mjs",
  });
} else if (process.argv.includes("--check")) {
  const wanted = await bundle();
  const found = new Map(readdirSync("dist").map((name) => [name, readFileSync(`dist/${name}`, "utf8")]));
  const stale = [...new Set([...wanted.keys(), ...found.keys()])].filter((name) => wanted.get(name) !== found.get(name));
  if (stale.length > 0) {
    console.error(`dist does not match src (${stale.join(", ")}): run "npm run build" in mgmt/ui and commit the result`);
    process.exit(1);
  }
} else {
  const files = await bundle();
  rmSync("dist", { recursive: true, force: true });
  mkdirSync("dist");
  for (const [name, text] of files) writeFileSync(`dist/${name}`, text);
}
