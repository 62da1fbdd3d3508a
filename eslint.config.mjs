import js from '@eslint/js';
import globals from 'globals';

export default [
  { ignores: ['target', '.tools', '.aws-sam'] },
  js.configs.recommended,
  { files: ['**/*.mjs'], languageOptions: { globals: globals.node } },
  { files: ['shared/**/*.js'], languageOptions: { globals: globals.browser } },
];
