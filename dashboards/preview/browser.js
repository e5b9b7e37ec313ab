// The packages and the browser that the pictures are drawn with.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import { homedir } from 'node:os';
import path from 'node:path';

// Installs the pinned packages once, and returns the folder that holds them.
export function install() {
  const manifest = fs.readFileSync(new URL('package.json', import.meta.url));
  const hash = createHash('sha256').update(manifest).digest('hex').slice(0, 12);
  const cache = path.join(process.env.XDG_CACHE_HOME || path.join(homedir(), '.cache'), 'glasspool-preview', hash);
  if (!fs.existsSync(path.join(cache, 'installed'))) {
    console.error(`installing packages in ${cache}`);
    fs.mkdirSync(cache, { recursive: true });
    fs.writeFileSync(path.join(cache, 'package.json'), manifest);
    const flags = '--legacy-peer-deps --ignore-scripts --no-package-lock --no-audit --no-fund --loglevel=error';
    execFileSync('npm', ['install', ...flags.split(' ')], { cwd: cache, stdio: ['ignore', 2, 2] });
    fs.writeFileSync(path.join(cache, 'installed'), '');
  }
  return path.resolve(cache, 'node_modules');
}

function chromiumPath() {
  const folders = process.env.PATH.split(path.delimiter);
  const paths = ['chromium', 'chromium-browser', 'google-chrome'].flatMap((name) => folders.map((f) => path.join(f, name)));
  const found = process.env.CHROMIUM || paths.find(fs.existsSync);
  if (!found) throw new Error('no Chromium on PATH; set CHROMIUM');
  return found;
}

export function launch(modules) {
  return createRequire(modules + path.sep)('playwright-core').chromium.launch({
    executablePath: chromiumPath(), chromiumSandbox: process.getuid?.() !== 0, args: ['--disable-background-networking', '--disable-gpu'],
  });
}
